/* xprof report and xprof script: a profile of recordings, in one format. */
#include "analysis.h"

#include <errno.h>
#include <string.h>

#include <xprof/base/parse.h>
#include <xprof/report/report.h>

#include "compat/spec.h"
#include "perf_options.h"
#include "terminal.h"

static const char help[] =
	"Usage: xprof report [-i FILE]... [options] [profile specification]\n"
	"\n"
	"Show what is wrong with the host, and where the time in a recording went.\n"
	"\n"
	"  -i, --input FILE        the recording (default " DEFAULT_RECORDING "), or a folder of\n"
	"                          segments, or a perf.data; several are merged\n"
	"  -o, --output FILE       write here, not to standard output\n"
	"      --format FORMAT     text (the default), json, html (a page to explore),\n"
	"                          flamegraph (SVG), folded, or for other viewers pprof,\n"
	"                          speedscope, callgrind or script\n"
	"  -s, --sort KEYS         what makes a row (default domain,layer,image,symbol), from\n"
	"                          host,domain,layer,comm,pid,tid,cpu,vcpu,serves,image,symbol,\n"
	"                          srcline,wait\n"
	"      --inline            make inlined functions frames of their own\n"
	"      --children          also sum each row with all that it calls\n"
	"  -g, --call-graph        end the text with the tree of calls\n"
	"      --callers SYMBOL    show what calls this function\n"
	"      --callees SYMBOL    show what this function calls\n"
	"      --show-xprof        open the row [xprof], which is the recorder's own cost\n"
	"      --interval TIME     each domain's CPU time and waiting over time, in steps\n"
	"                          such as 1s or 5m, and the worst of them\n"
	"      --top N             in text, show only the first N rows of each table\n"
	"      --no-pager          on a terminal, do not show the text through PAGER\n"
	"  -h, --help              show this\n"
	"\n"
	"Filters. A LIST has commas between its items, and names may be globs:\n"
	"      --domain LIST       domain ids or names\n"
	"      --comm LIST         command names\n"
	"      --pid LIST          process ids\n"
	"      --tid LIST          thread ids\n"
	"      --cpu LIST          CPUs, such as 0,2-5; on Xen, dom0's vCPUs for its own\n"
	"                          samples, and physical CPUs for guests'\n"
	"      --image LIST        the innermost frame's image, by name or path\n"
	"      --symbol LIST       the innermost frame's function\n"
	"      --event LIST        the tables of these events\n"
	"      --since TIME        03:10, '2026-01-05 03:10', ISO 8601, or -15m (before now)\n"
	"      --until TIME        likewise\n"
	"\n"
	"OProfile's profile specifications; the first three take the place of -i:\n" SPEC_HELP
	"      --session-dir DIR   the folder of those sessions\n"
	"\n"
	"Better names and lines, from images that the recorder did not have:\n"
	"      --image-path LIST   folders with unstripped programs or debug files\n"
	"      --guest-root DOMAIN:DIR\n"
	"                          a guest's file system, for its programs\n"
	"      --xen FILE          the hypervisor's xen-syms\n"
	"      --vmlinux FILE      the host's kernel\n"
	"      --passive-images LIST\n"
	"                          guests' kernels, in the guests' order or as DOMAIN:FILE\n"
	"If DEBUGINFOD_URLS is set, its servers are asked for what is still missing.\n"
	"\n"
	"perf's spellings work too: --stdio, --no-children, -n, --dsos, --comms, --symbols\n"
	"and --sort dso,sym.\n";

static const char script_help[] =
	"Usage: xprof script [-i FILE]... [options]\n"
	"\n"
	"Print every sample, as perf script does. It takes xprof report's options.\n"
	"\n"
	"  -i, --input FILE        the recording (default " DEFAULT_RECORDING "), or a perf.data\n"
	"  -o, --output FILE       write here, not to standard output\n"
	"  -F, --fields LIST       accepted, but the fields are always the same\n"
	"  -h, --help              show this\n";

enum {
	OPTION_FORMAT = OPTION_OWN,
	OPTION_TOP,
	OPTION_INTERVAL,
	OPTION_NO_PAGER,
	OPTION_INLINE,
	OPTION_CHILDREN,
	OPTION_NO_CHILDREN,
	OPTION_SHOW_XPROF,
	OPTION_CALLERS,
	OPTION_CALLEES,
	OPTION_SESSION_DIR,
};

static const struct option long_options[] = {
	{ "input", required_argument, NULL, 'i' },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "sort", required_argument, NULL, 's' },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ "interval", required_argument, NULL, OPTION_INTERVAL },
	{ "no-pager", no_argument, NULL, OPTION_NO_PAGER },
	{ "inline", no_argument, NULL, OPTION_INLINE },
	{ "children", no_argument, NULL, OPTION_CHILDREN },
	{ "show-xprof", no_argument, NULL, OPTION_SHOW_XPROF },
	{ "callers", required_argument, NULL, OPTION_CALLERS },
	{ "callees", required_argument, NULL, OPTION_CALLEES },
	{ "session-dir", required_argument, NULL, OPTION_SESSION_DIR },
	ANALYSIS_OPTIONS,

	/* As perf has them. */
	{ "call-graph", optional_argument, NULL, 'g' },
	{ "stdio", no_argument, NULL, OPTION_NO_PAGER },
	{ "no-children", no_argument, NULL, OPTION_NO_CHILDREN },
	{ "show-nr-samples", no_argument, NULL, 'n' },
	{ "header", no_argument, NULL, 'n' },
	{ "force", no_argument, NULL, 'n' },
	{ "fields", required_argument, NULL, 'F' },
	{ "dsos", required_argument, NULL, OPTION_FILTER + FILTER_IMAGE },
	{ "comms", required_argument, NULL, OPTION_FILTER + FILTER_COMM },
	{ "symbols", required_argument, NULL, OPTION_FILTER + FILTER_SYMBOL },
	{ 0 },
};

static struct error *take_symbol(const char **symbol)
{
	if (!*optarg || *symbol)
		return error_new("give one function's name, or one glob");
	*symbol = optarg;
	return NULL;
}

static struct error *take_interval(uint64_t *interval)
{
	TRY(parse_duration(optarg, interval));
	return *interval < NS_PER_MS ? error_new("the shortest is 1ms") : NULL;
}

static struct error *take_option(struct analysis *args, int option, char **argv)
{
	struct report_request *request = &args->request;

	switch (option) {
	case 's':
		return in_option("--sort", sort_order_add(&request->sort, optarg));
	case OPTION_FORMAT:
		return in_option("--format", report_format_find(optarg, &request->format));
	case OPTION_TOP:
		return in_option("--top", parse_number(optarg, 1, UINT32_MAX, &request->top));
	case OPTION_INTERVAL:
		return in_option("--interval", take_interval(&request->interval));
	case OPTION_NO_PAGER:
		args->shuns_pager = true;
		return NULL;
	case OPTION_INLINE:
		request->inlines = true;
		return NULL;
	case OPTION_CHILDREN:
	case OPTION_NO_CHILDREN:
		request->children = option == OPTION_CHILDREN;
		return NULL;
	case 'g':
		if (!optarg && is_call_graph_value(argv[optind]))
			optarg = argv[optind++];
		return in_option("-g", parse_call_graph_value(optarg, request));
	case 'F':
		return strcmp(request->format->name, "script") == 0
			       ? in_option("-F", check_script_fields(optarg))
			       : error_new("-F is for xprof script; choose a report's columns with "
					   "--sort");
	case 'n': /* xprof shows samples and a header anyway, and asks for no force */
	case 'f':
		return NULL;
	case 'd':
		return analysis_take(args, OPTION_FILTER + FILTER_IMAGE, argv);
	case 'c':
		return analysis_take(args, OPTION_FILTER + FILTER_COMM, argv);
	case 'S':
		return analysis_take(args, OPTION_FILTER + FILTER_SYMBOL, argv);
	case 'C':
		return analysis_take(args, OPTION_FILTER + FILTER_CPU, argv);
	case 'k':
		return analysis_take(args, OPTION_VMLINUX, argv);
	case OPTION_SHOW_XPROF:
		request->shows_own = true;
		return NULL;
	case OPTION_CALLERS:
		return in_option("--callers", take_symbol(&request->relatives_of[CALLERS]));
	case OPTION_CALLEES:
		return in_option("--callees", take_symbol(&request->relatives_of[CALLEES]));
	default:
		return analysis_take(args, option, argv);
	}
}

static struct error *take_specs(char **words, struct spec *spec, struct filter *filter)
{
	CLEANUP(image_choice_deinit) struct image_choice choice = { 0 };

	for (; *words; words++) {
		if (!spec_has_tag(*words))
			return error_new("unexpected argument '%s'; name a recording with -i",
					 *words);
		TRY(spec_add(spec, *words, filter, &choice));
	}
	return choice_to_filter(&choice, filter);
}

static struct error *parse_arguments(int argc, char **argv, struct analysis *args,
				     struct spec *spec)
{
	for (int option;
	     (option = getopt_long(argc, argv, ":i:o:s:hg::nfF:d:c:S:C:k:", long_options, NULL)) !=
	     -1;) {
		if (option == OPTION_SESSION_DIR)
			spec->session_dir = optarg;
		else
			TRY(take_option(args, option, argv));
	}
	if (args->output && strcmp(args->output, "-") == 0)
		args->output = NULL;
	if (!args->wants_help)
		TRY(take_specs(argv + optind, spec, &args->request.filter));
	if (request_sums_calls(&args->request) && args->request.format->needs_stacks)
		return error_new(
			"--format=%s has whole stacks; leave out --children, --callers and "
			"--callees",
			args->request.format->name);
	if (args->request.has_call_graph && strcmp(args->request.format->name, "text") != 0)
		return error_new("-g is for --format=text");
	if (args->request.interval && args->request.format->needs_stacks)
		return error_new("--interval is for --format=text and json");
	if (args->request.format->is_binary && !args->output && isatty(STDOUT_FILENO) &&
	    !args->wants_help)
		return error_new("--format=%s is binary and would garble the terminal; name a file "
				 "with -o",
				 args->request.format->name);
	return filter_check(&args->request.filter);
}

static bool is_text_on_terminal(const struct analysis *args)
{
	return !args->output && isatty(STDOUT_FILENO) &&
	       strcmp(args->request.format->name, "text") == 0;
}

static struct error *write_report(struct analysis *args, const struct profile *profile)
{
	FILE *pager = is_text_on_terminal(args) && !args->shuns_pager ? pager_open() : NULL;
	FILE *to = pager;

	if (!pager)
		TRY(analysis_open_output(args, &to));

	struct error *error = profile_write(profile, to);

	if (pager)
		error = pager_close(pager, error);
	if (error)
		return error_wrap(error, "%s", args->output ?: "standard output");
	return args->output ? analysis_finish_output(args, NULL) : NULL;
}

static struct error *report(struct analysis *args, struct spec *spec)
{
	CLEANUP(profile_destroyp) struct profile *profile = NULL;

	if (spec->session_dir || spec->archive || spec->sessions.len || spec->excluded_sessions.len)
		TRY(spec_find_inputs(spec, &args->request));
	TRY(analysis_prepare(args));
	if (is_text_on_terminal(args)) {
		args->request.columns = terminal_columns();
		args->request.is_styled = terminal_takes_styles();
	}
	args->request.progress = progress_show;

	struct error *error = profile_load(&args->request, &profile);

	progress_end();
	if (error && error->errnum == ENOENT)
		return error_advise(error,
				    "make a recording with xprof record, or name one with -i");
	TRY(error);
	TRY(write_report(args, profile));
	vec_each(warning, profile_warnings(profile))
		if (warning->urgent || !args->request.format->holds_warnings)
			say("warning: %s", warning->text);
	return NULL;
}

static int run(int argc, char **argv, const char *format, const char *usage)
{
	CLEANUP(analysis_deinit) struct analysis args = { 0 };
	CLEANUP(spec_deinit) struct spec spec = { 0 };
	struct error *error = report_format_find(format, &args.request.format)
				      ?: parse_arguments(argc, argv, &args, &spec);

	if (error)
		return fail(error, EXIT_USAGE);
	if (args.wants_help) {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	error = report(&args, &spec);
	return error ? fail(error, EXIT_FAILURE) : EXIT_SUCCESS;
}

int report_main(int argc, char **argv)
{
	return run(argc, argv, "text", help);
}

int script_main(int argc, char **argv)
{
	return run(argc, argv, "script", script_help);
}
