/* xprof annotate: one function's samples by source line and instruction. */
#include <string.h>

#include <xprof/report/annotate.h>

#include "analysis.h"

static const char help[] =
	"Usage: xprof annotate [-i FILE]... [options] SYMBOL\n"
	"\n"
	"Show a function's samples by source line and by instruction.\n"
	"\n"
	"  -i, --input FILE        a recording, archive or folder (default " DEFAULT_RECORDING ")\n"
	"  -o, --output FILE       write here, not to standard output\n"
	"      --format FORMAT     text (the default) or json\n"
	"      --pick N            which of several functions of that name\n" ANALYSIS_HELP;

enum {
	OPTION_FORMAT = OPTION_OWN,
	OPTION_PICK,
	OPTION_STDIO,
};

static const struct option long_options[] = {
	{ "input", required_argument, NULL, 'i' },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "pick", required_argument, NULL, OPTION_PICK },
	{ "stdio", no_argument, NULL, OPTION_STDIO }, /* perf's; it changes nothing */
	ANALYSIS_OPTIONS,
	{ 0 },
};

struct annotate_args {
	const char *symbol;
	uint64_t pick;
	bool as_json;
};

static struct error *parse_arguments(int argc, char **argv, struct analysis *analysis,
				     struct annotate_args *args)
{
	for (int option; (option = getopt_long(argc, argv, ":i:o:h", long_options, NULL)) != -1;) {
		if (option == OPTION_PICK) {
			TRY(in_option("--pick", parse_number(optarg, 1, UINT32_MAX, &args->pick)));
		} else if (option == OPTION_FORMAT) {
			args->as_json = strcmp(optarg, "json") == 0;
			if (!args->as_json && strcmp(optarg, "text") != 0)
				return error_new("--format: unknown format '%s'; use text or json",
						 optarg);
		} else if (option != OPTION_STDIO) {
			TRY(analysis_take(analysis, option, argv));
		}
	}
	if (analysis->wants_help)
		return NULL;
	if (argc - optind != 1 || !*argv[optind])
		return error_new("give one function's name, as xprof report shows it; name a "
				 "recording with -i");
	args->symbol = argv[optind];
	return filter_check(&analysis->request.filter);
}

static struct error *check_sources_kept(const struct annotation *annotation, const char *output)
{
	CLEANUP(string_vec_deinit) string_vec paths = { 0 };

	TRY(annotation_list_sources(annotation, &paths));
	vec_each(path, &paths)
		TRY(output_check_input(output, OUTPUT_REPORT, *path));
	return NULL;
}

static struct error *annotate(struct analysis *analysis, const struct annotate_args *args)
{
	CLEANUP(annotation_destroyp) struct annotation *annotation = NULL;
	FILE *to;

	TRY(analysis_prepare(analysis));
	TRY(annotation_load(&analysis->request, args->symbol, args->pick, &annotation));
	if (analysis->output)
		TRY(check_sources_kept(annotation, analysis->output));
	TRY(analysis_open_output(analysis, &to));
	TRY(analysis_finish_output(analysis, args->as_json
						     ? annotation_write_json(annotation, to)
						     : annotation_write_text(annotation, to)));
	vec_each(warning, annotation_warnings(annotation))
		if (warning->urgent || !args->as_json)
			say("warning: %s", warning->text);
	return NULL;
}

int annotate_main(int argc, char **argv)
{
	CLEANUP(analysis_deinit) struct analysis analysis = { 0 };
	struct annotate_args args = { 0 };
	struct error *error = parse_arguments(argc, argv, &analysis, &args);

	if (error)
		return fail(error, EXIT_USAGE);
	if (analysis.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	error = annotate(&analysis, &args);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
