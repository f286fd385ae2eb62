/* xprof import: its arguments, its output file and its messages. */
#include "analysis.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>
#include <xprof/recorder/import.h>
#include <xprof/stream/output.h>

static const char help[] =
	"Usage: xprof import [PERF.DATA] [options]\n"
	"\n"
	"Make a recording of what perf recorded. The input is perf.data by default, and\n"
	"- reads what perf record -o - writes.\n"
	"\n"
	"  -i, --input FILE        another way to name the input\n"
	"  -o, --output FILE       default xprof.data; an existing one becomes FILE.old\n"
	"      --vmlinux FILE      the recorded kernel's image\n"
	"      --image-path DIRS   more folders with binaries and debug files\n"
	"  -h, --help              show this\n";

static const struct option long_options[] = {
	{ "input", required_argument, NULL, 'i' },
	{ "output", required_argument, NULL, 'o' },
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX },
	{ "image-path", required_argument, NULL, OPTION_IMAGE_PATH },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct arguments {
	const char *input, *output;
	struct image_options images;
	bool wants_help;
};

static void arguments_deinit(struct arguments *args)
{
	image_options_deinit(&args->images);
}

static struct error *parse_arguments(int argc, char **argv, struct arguments *args)
{
	for (int option; (option = getopt_long(argc, argv, ":i:o:h", long_options, NULL)) != -1;) {
		if (option == 'i')
			args->input = optarg;
		else if (option == 'o')
			args->output = optarg;
		else if (option == 'h')
			args->wants_help = true;
		else if (option == OPTION_VMLINUX)
			args->images.vmlinux = optarg;
		else if (option == OPTION_IMAGE_PATH)
			TRY(in_option("--image-path",
				      image_options_add_folders(&args->images, optarg)));
		else
			return bad_option(option, argv);
	}
	if (optind < argc && !args->input)
		args->input = argv[optind++];
	if (optind < argc)
		return error_new("unexpected argument '%s'; import one file at a time",
				 argv[optind]);
	return args->output && !*args->output ? error_new("-o needs a file's name") : NULL;
}

static struct error *import(const struct arguments *args)
{
	CLEANUP(output_deinit) struct output output = { 0 };
	bool piped = strcmp(args->input, "-") == 0;
	AUTO_CLOSE int input = piped ? dup(STDIN_FILENO) : -1;
	struct error *error = piped ? NULL : open_regular(args->input, &input);
	struct resolver_totals totals;

	if (error)
		return error_advise(error_wrap(error, "%s", args->input),
				    "name a file that perf made");
	TRY(output_check_input(args->output, OUTPUT_RECORDING, piped ? "/dev/stdin" : args->input));
	TRY(check_images_kept(args->output, OUTPUT_RECORDING, &args->images));
	TRY(output_init(&output, args->output, OUTPUT_RECORDING, tell_user));
	TRY(recorder_import(&(struct import_options){ piped ? "standard input" : args->input, input,
						      output.fd, &args->images, tell_user },
			    &totals));
	TRY(output_finish(&output, false));
	say("wrote %" PRIu64 " samples to %s", totals.samples, args->output);
	return NULL;
}

int import_main(int argc, char **argv)
{
	CLEANUP(arguments_deinit) struct arguments args = { 0 };
	struct error *error = parse_arguments(argc, argv, &args);

	if (error)
		return fail(error, EXIT_USAGE);
	if (args.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	args.input = args.input ?: "perf.data";
	args.output = args.output ?: "xprof.data";
	signal(SIGXFSZ, SIG_IGN);
	handle_unreadable_input();
	error = import(&args);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
