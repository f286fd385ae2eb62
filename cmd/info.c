/* xprof info: describes recordings, and not their samples. */
#include "cmd.h"

#include <errno.h>

#include <xprof/report/report.h>

#include "conversion.h"
#include "terminal.h"

#define DEFAULT_INPUT "xprof.data"

static const char help[] =
	"Usage: xprof info [options] [FILE]\n"
	"\n"
	"Show a recording's machine, command, events, domains, images and build ids.\n"
	"\n"
	"  -i, --input FILE        the recording (default " DEFAULT_INPUT
	"), or a folder of segments\n"
	"      --format FORMAT     text (the default) or json\n"
	"      --verify            exit with 1 if the recording is damaged\n"
	"  -h, --help              show this\n";

enum {
	OPTION_FORMAT = 256,
	OPTION_VERIFY,
};

static const struct option long_options[] = {
	{ "input", required_argument, NULL, 'i' },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "verify", no_argument, NULL, OPTION_VERIFY },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct info_args {
	struct report_request request;
	bool verifies, wants_help;
};

static void arguments_deinit(struct info_args *args)
{
	vec_deinit(&args->request.inputs);
	stand_in_vec_deinit(&args->request.stand_ins);
}

static struct error *add_input(struct info_args *args, const char *path)
{
	if (!*path)
		return error_new("the recording's name is empty; see xprof info --help");
	TRY_ALLOC(vec_push(&args->request.inputs, path));
	return NULL;
}

static struct error *parse_arguments(int argc, char **argv, struct info_args *args)
{
	TRY(info_format_find("text", &args->request.format));
	for (int option; (option = getopt_long(argc, argv, ":i:h", long_options, NULL)) != -1;) {
		if (option == 'i')
			TRY(add_input(args, optarg));
		else if (option == OPTION_FORMAT)
			TRY(in_option("--format", info_format_find(optarg, &args->request.format)));
		else if (option == OPTION_VERIFY)
			args->verifies = true;
		else if (option == 'h')
			args->wants_help = true;
		else
			return bad_option(option, argv);
	}
	for (; optind < argc; optind++)
		TRY(add_input(args, argv[optind]));
	return args->request.inputs.len ? NULL : add_input(args, DEFAULT_INPUT);
}

int info_main(int argc, char **argv)
{
	CLEANUP(arguments_deinit) struct info_args args = { 0 };
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	struct error *error = parse_arguments(argc, argv, &args);

	if (error)
		return fail(error, EXIT_USAGE);
	if (args.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	args.request.progress = progress_show;
	error = convert_inputs(&args.request, NULL) ?: profile_load(&args.request, &profile);
	progress_end();
	if (error && error->errnum == ENOENT)
		error = error_advise(error, "make a recording with xprof record, or name one");
	if (error)
		return fail(error, EXIT_FAILURE);
	error = profile_write(profile, stdout);
	if (error)
		return fail(error_wrap(error, "standard output"), EXIT_FAILURE);
	vec_each(warning, profile_warnings(profile))
		if (warning->urgent)
			say("warning: %s", warning->text);
	return args.verifies && profile_is_damaged(profile) ? EXIT_FAILURE : EXIT_SUCCESS;
}
