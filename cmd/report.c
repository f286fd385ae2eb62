#include "cmd.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/parse.h>
#include <xprof/report.h>

#define DEFAULT_INPUT "xprof.data"

static const char help[] =
	"Usage: xprof report [-i FILE]... [options]\n"
	"\n"
	"Show where the time in a recording went.\n"
	"\n"
	"  -i, --input FILE        the recording (default " DEFAULT_INPUT "); several are merged\n"
	"  -o, --output FILE       write here, not to standard output\n"
	"      --format FORMAT     text (the default), json or folded\n"
	"  -s, --sort KEYS         what makes a row (default domain,layer,image,symbol), from\n"
	"                          host,domain,layer,comm,pid,tid,cpu,vcpu,image,symbol\n"
	"      --top N             in text, show only the first N rows of each table\n"
	"  -h, --help              show this\n"
	"\n"
	"Filters. A LIST has commas between its items, and names may be globs:\n"
	"      --domain LIST       domain ids or names\n"
	"      --comm LIST         command names\n"
	"      --pid LIST          process ids\n"
	"      --cpu LIST          the host's CPUs, such as 0,2-5\n"
	"      --image LIST        the innermost frame's image, by name or path\n"
	"      --symbol LIST       the innermost frame's function\n"
	"      --event LIST        the tables of these events\n"
	"      --since TIME        03:10, '2026-01-05 03:10', ISO 8601, or -15m (before now)\n"
	"      --until TIME        likewise\n"
	"\n"
	"Better names, from images that the recorder did not have:\n"
	"      --xen FILE          the hypervisor's xen-syms\n"
	"      --vmlinux FILE      the host's kernel\n"
	"      --passive-images LIST\n"
	"                          guests' kernels, in the guests' order or as DOMAIN:FILE\n";

enum {
	OPTION_FORMAT = 256,
	OPTION_TOP,
	OPTION_XEN,
	OPTION_VMLINUX,
	OPTION_PASSIVE_IMAGES,
	OPTION_FILTER, /* plus its kind */
};

static const struct option long_options[] = {
	{ "input", required_argument, NULL, 'i' },
	{ "output", required_argument, NULL, 'o' },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "sort", required_argument, NULL, 's' },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ "help", no_argument, NULL, 'h' },
	{ "domain", required_argument, NULL, OPTION_FILTER + FILTER_DOMAIN },
	{ "comm", required_argument, NULL, OPTION_FILTER + FILTER_COMM },
	{ "pid", required_argument, NULL, OPTION_FILTER + FILTER_PID },
	{ "cpu", required_argument, NULL, OPTION_FILTER + FILTER_CPU },
	{ "image", required_argument, NULL, OPTION_FILTER + FILTER_IMAGE },
	{ "symbol", required_argument, NULL, OPTION_FILTER + FILTER_SYMBOL },
	{ "event", required_argument, NULL, OPTION_FILTER + FILTER_EVENT },
	{ "since", required_argument, NULL, OPTION_FILTER + FILTER_SINCE },
	{ "until", required_argument, NULL, OPTION_FILTER + FILTER_UNTIL },
	{ "xen", required_argument, NULL, OPTION_XEN },
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX },
	{ "passive-images", required_argument, NULL, OPTION_PASSIVE_IMAGES },
	{ 0 },
};

struct arguments {
	struct report_request request;
	struct image_options images;
	const char *output; /* NULL: standard output */
	bool wants_help;
};

static void arguments_deinit(struct arguments *args)
{
	vec_deinit(&args->request.inputs);
	filter_deinit(&args->request.filter);
	renamer_destroy(args->request.renamer);
	image_options_deinit(&args->images);
}

static struct error *take_option(struct arguments *args, int option, char **argv)
{
	struct report_request *request = &args->request;

	if (option >= OPTION_FILTER) {
		enum filter_kind kind = (enum filter_kind)(option - OPTION_FILTER);

		return in_option(filter_option_name(kind),
				 filter_add(&request->filter, kind, optarg));
	}
	if ((option == 'i' || option == 'o') && !*optarg)
		return error_new("-%c needs a file's name; see xprof report --help", option);
	switch (option) {
	case 'i':
		TRY_ALLOC(vec_push(&request->inputs, optarg));
		return NULL;
	case 'o':
		args->output = strcmp(optarg, "-") == 0 ? NULL : optarg;
		return NULL;
	case 's':
		return in_option("--sort", sort_order_add(&request->sort, optarg));
	case 'h':
		args->wants_help = true;
		return NULL;
	case OPTION_FORMAT:
		return in_option("--format", report_format_find(optarg, &request->format));
	case OPTION_TOP:
		return in_option("--top", parse_number(optarg, 1, UINT32_MAX, &request->top));
	case OPTION_XEN:
		args->images.xen = optarg;
		return NULL;
	case OPTION_VMLINUX:
		args->images.vmlinux = optarg;
		return NULL;
	case OPTION_PASSIVE_IMAGES:
		return in_option("--passive-images",
				 image_options_add_guests(&args->images, optarg));
	default:
		return bad_option(option, argv);
	}
}

static struct error *parse_arguments(int argc, char **argv, struct arguments *args)
{
	TRY(report_format_find("text", &args->request.format));
	for (int option; (option = getopt_long(argc, argv, ":i:o:s:h", long_options, NULL)) != -1;)
		TRY(take_option(args, option, argv));
	if (optind < argc && !args->wants_help)
		return error_new("unexpected argument '%s'; name a recording with -i",
				 argv[optind]);
	if (!args->request.inputs.len)
		TRY_ALLOC(vec_push(&args->request.inputs, DEFAULT_INPUT));
	return filter_check(&args->request.filter);
}

static bool is_file(const char *path, const struct stat *file)
{
	struct stat status;

	return path && stat(path, &status) == 0 && status.st_dev == file->st_dev &&
	       status.st_ino == file->st_ino;
}

/* -o for -i is an easy slip, and a recording cannot be made again. */
static struct error *check_output(const struct arguments *args)
{
	struct stat output;
	bool is_input, is_recording;

	if (!args->output || stat(args->output, &output) < 0 || !S_ISREG(output.st_mode))
		return NULL;
	is_input = is_file(args->images.xen, &output) || is_file(args->images.vmlinux, &output);
	vec_each(guest, &args->images.guests)
		is_input |= is_file(guest->path, &output);
	vec_each(input, &args->request.inputs)
		is_input |= is_file(*input, &output);
	if (is_input)
		return error_new("%s is an input and will not be overwritten; give -o another name",
				 args->output);
	TRY(looks_like_recording(args->output, &is_recording));
	if (is_recording)
		return error_new("%s is a recording and will not be overwritten; "
				 "read it with -i, or give -o another name",
				 args->output);
	return NULL;
}

static struct error *write_file(const struct profile *profile, const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		return error_system(errno, "cannot create");

	struct error *error = profile_write(profile, file);

	if (fclose(file) != 0)
		error_keep_first(&error, error_system(errno, "cannot write"));
	return error;
}

static struct error *report(struct arguments *args)
{
	CLEANUP(profile_destroyp) struct profile *profile = NULL;
	const struct image_options *images = &args->images;

	TRY(check_output(args));
	if (images->xen || images->vmlinux || images->guests.len)
		TRY(renamer_create(images, &args->request.renamer));

	struct error *error = profile_load(&args->request, &profile);

	if (error && error->errnum == ENOENT)
		return error_advise(error,
				    "make a recording with xprof record, or name one with -i");
	TRY(error);

	/* The output is opened only now, so that bad input leaves an earlier report alone. */
	error = args->output ? write_file(profile, args->output) : profile_write(profile, stdout);
	if (error)
		return error_wrap(error, "%s", args->output ?: "standard output");
	vec_each(warning, profile_warnings(profile))
		if (warning->urgent || !args->request.format->holds_warnings)
			say("warning: %s", warning->text);
	return NULL;
}

int report_main(int argc, char **argv)
{
	CLEANUP(arguments_deinit) struct arguments args = { 0 };
	struct error *error = parse_arguments(argc, argv, &args);

	if (error)
		return fail(error, EXIT_USAGE);
	if (args.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}

	/* A limit on file size is a write error like any other. */
	signal(SIGXFSZ, SIG_IGN);
	error = report(&args);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
