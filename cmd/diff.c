/* xprof diff: what changed between two recordings. */
#include <string.h>

#include <xprof/report/diff.h>

#include "analysis.h"

#define DEFAULT_ERROR_RATE 0.01

static const char help[] =
	"Usage: xprof diff [options] BEFORE AFTER\n"
	"\n"
	"Show which functions changed between two recordings, beyond sampling noise.\n"
	"\n"
	"  -o, --output FILE       write here, not to standard output\n"
	"      --format FORMAT     text (the default), json or flamegraph\n"
	"      --absolute          compare time or events, not shares of the whole\n"
	"      --error-rate RATE   the chance that noise alone marks any row (default 0.01)\n"
	"      --top N             in text, show only the first N rows\n" ANALYSIS_HELP;

enum {
	OPTION_FORMAT = OPTION_OWN,
	OPTION_ABSOLUTE,
	OPTION_ERROR_RATE,
	OPTION_TOP,
};

static const struct option long_options[] = {
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "absolute", no_argument, NULL, OPTION_ABSOLUTE },
	{ "error-rate", required_argument, NULL, OPTION_ERROR_RATE },
	{ "top", required_argument, NULL, OPTION_TOP },
	ANALYSIS_OPTIONS,
	{ 0 },
};

static const struct format {
	const char *name;
	struct error *(*write)(const struct diff *diff, FILE *to);
	bool needs_stacks, holds_warnings;
} formats[] = {
	{ "text", diff_write_text, false, false },
	{ "json", diff_write_json, false, true },
	{ "flamegraph", diff_write_flamegraph, true, false },
};

/* Each side has an analysis of its own, made from the same options. */
struct diff_args {
	struct analysis sides[SIDE_COUNT];
	struct diff_options options;
	const struct format *format;
};

static void arguments_deinit(struct diff_args *args)
{
	analysis_deinit(&args->sides[BEFORE]);
	analysis_deinit(&args->sides[AFTER]);
}

static struct error *take_format(struct diff_args *args)
{
	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		if (strcmp(optarg, formats[i].name) == 0) {
			args->format = &formats[i];
			return NULL;
		}
	}
	return error_new("--format: unknown format '%s'; use text, json or flamegraph", optarg);
}

static struct error *take_error_rate(double *rate)
{
	char *end;

	*rate = strtod(optarg, &end);
	if (strcmp(end, "%") == 0)
		*rate /= 100;
	if ((*end && strcmp(end, "%") != 0) || !(*rate > 0 && *rate < 1))
		return error_new("--error-rate: '%s' is not between 0 and 1; give 0.01 or 1%%, say",
				 optarg);
	return NULL;
}

static struct error *take_option(struct diff_args *args, int option, char **argv)
{
	switch (option) {
	case OPTION_FORMAT:
		return take_format(args);
	case OPTION_ABSOLUTE:
		args->options.absolute = true;
		return NULL;
	case OPTION_ERROR_RATE:
		return take_error_rate(&args->options.error_rate);
	case OPTION_TOP:
		return in_option("--top", parse_number(optarg, 1, UINT32_MAX, &args->options.top));
	default:
		TRY(analysis_take(&args->sides[BEFORE], option, argv));
		return analysis_take(&args->sides[AFTER], option, argv);
	}
}

static struct error *parse_arguments(int argc, char **argv, struct diff_args *args)
{
	for (int option; (option = getopt_long(argc, argv, ":o:h", long_options, NULL)) != -1;)
		TRY(take_option(args, option, argv));
	if (args->sides[BEFORE].wants_help)
		return NULL;
	if (argc - optind != SIDE_COUNT)
		return error_new(
			"give two recordings, as in: xprof diff xprof.data.old xprof.data");
	for (int side = 0; side < SIDE_COUNT; side++)
		TRY_ALLOC(vec_push(&args->sides[side].request.inputs, argv[optind + side]));
	args->options.with_stacks = args->format->needs_stacks;
	return filter_check(&args->sides[BEFORE].request.filter);
}

static struct error *compare(struct diff_args *args)
{
	struct report_request *const requests[] = { &args->sides[BEFORE].request,
						    &args->sides[AFTER].request };
	CLEANUP(diff_destroyp) struct diff *diff = NULL;
	FILE *to;

	TRY(analysis_prepare(&args->sides[BEFORE]));
	TRY(analysis_prepare(&args->sides[AFTER]));
	TRY(diff_load(requests, args->options, &diff));
	TRY(analysis_open_output(&args->sides[BEFORE], &to));
	TRY(analysis_finish_output(&args->sides[BEFORE], args->format->write(diff, to)));
	for (enum side side = 0; side < SIDE_COUNT; side++)
		vec_each(warning, diff_warnings(diff, side))
			if (warning->urgent || !args->format->holds_warnings)
				say("warning: %s: %s", side == BEFORE ? "before" : "after",
				    warning->text);
	return NULL;
}

int diff_main(int argc, char **argv)
{
	CLEANUP(arguments_deinit) struct diff_args args = { .format = formats };

	args.options.error_rate = DEFAULT_ERROR_RATE;

	struct error *error = parse_arguments(argc, argv, &args);

	if (error)
		return fail(error, EXIT_USAGE);
	if (args.sides[BEFORE].wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	error = compare(&args);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
