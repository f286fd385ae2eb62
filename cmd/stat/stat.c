/* The command line of xprof stat. */
#include <string.h>

#include "cmd.h"
#include "run.h"

#define MIN_INTERVAL (10 * NS_PER_MS)

static const char help[] =
	"Usage: xprof stat [options] [-- command [args]]\n"
	"\n"
	"Counts events for a command, running tasks or the whole host. In a Xen dom0 it also\n"
	"gives the CPU time of each domain.\n"
	"\n"
	"What to count (the command, if none of these is given):\n"
	"  -a, --all-cpus         the whole host\n"
	"  -C, --cpu CPUS         only these CPUs, such as 0,2-3\n"
	"  -p, --pid PIDS         running processes, with the threads and children they start\n"
	"  -t, --tid TIDS         running threads\n"
	"      --duration TIME    stop after 10s, 250ms, 1.5h...\n"
	"\n"
	"How:\n"
	"  -e, --event EVENTS     see xprof list; default: CPU time, context switches,\n"
	"                         migrations, faults, cycles, instructions and branches\n"
	"  -I, --interval TIME    write the counts of each 1s, 250ms...; a bare number is ms\n"
	"      --per-cpu          a count for each CPU, with -a or -C\n"
	"      --per-thread       a count for each thread, with -p or -t\n"
	"      --format=FORMAT    text (default) or json\n"
	"  -o, --output FILE      instead of standard output\n"
	"  -h, --help             show this\n"
	"\n"
	"The exit status is 1 if xprof or the command failed. See xprof-stat(1).\n";

enum {
	OPTION_DURATION = 256,
	OPTION_FORMAT,
	OPTION_PER_CPU,
	OPTION_PER_THREAD,
};

static const struct option long_options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "pid", required_argument, NULL, 'p' },
	{ "tid", required_argument, NULL, 't' },
	{ "event", required_argument, NULL, 'e' },
	{ "interval", required_argument, NULL, 'I' },
	{ "output", required_argument, NULL, 'o' },
	{ "duration", required_argument, NULL, OPTION_DURATION },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "per-cpu", no_argument, NULL, OPTION_PER_CPU },
	{ "per-thread", no_argument, NULL, OPTION_PER_THREAD },
	{ 0 },
};

struct stat_arguments {
	struct stat_options options;
	bool wants_help, all_cpus, per_cpu, per_thread;
};

static void arguments_deinit(struct stat_arguments *arguments)
{
	stat_options_deinit(&arguments->options);
}

/* As with perf, -I 1000 is a second. */
static struct error *parse_interval(const char *text, uint64_t *ns)
{
	TRY(is_decimal(text) ? parse_number(text, 0, UINT32_MAX, ns) : parse_duration(text, ns));
	*ns *= is_decimal(text) ? NS_PER_MS : 1;
	return *ns >= MIN_INTERVAL ? NULL : error_new("'%s' is under 10ms; write it like 1s", text);
}

static struct error *parse_format(const char *text, counts_writer **write)
{
	*write = strcmp(text, "json") == 0 ? counts_write_json : counts_write_text;
	return *write == counts_write_json || strcmp(text, "text") == 0
		       ? NULL
		       : error_new("'%s' is not text or json", text);
}

static struct error *parse_option(int option, const char *text, struct stat_arguments *arguments)
{
	struct stat_options *options = &arguments->options;

	arguments->wants_help |= option == 'h';
	arguments->all_cpus |= option == 'a';
	arguments->per_cpu |= option == OPTION_PER_CPU;
	arguments->per_thread |= option == OPTION_PER_THREAD;
	switch (option) {
	case 'C':
		return in_option("-C", stat_choose_scope(options, SCOPE_CPUS, text));
	case 'p':
		return in_option("-p", stat_choose_scope(options, SCOPE_PROCESSES, text));
	case 't':
		return in_option("-t", stat_choose_scope(options, SCOPE_THREADS, text));
	case 'e':
		return in_option("-e", events_parse(text, &options->counting.events));
	case 'I':
		return in_option("--interval", parse_interval(text, &options->interval));
	case 'o':
		options->output = text;
		return *text ? NULL : error_new("-o: the file name is empty");
	case OPTION_DURATION:
		TRY(in_option("--duration", parse_duration(text, &options->duration)));
		return options->duration ? NULL
					 : error_new("--duration: '%s' is no time at all", text);
	case OPTION_FORMAT:
		return in_option("--format", parse_format(text, &options->write));
	default:
		return NULL;
	}
}

static struct error *parse(int argc, char **argv, struct stat_arguments *arguments)
{
	struct stat_options *options = &arguments->options;

	for (int option;
	     (option = getopt_long(argc, argv, "+:haC:p:t:e:I:o:", long_options, NULL)) >= 0;) {
		TRY(option == '?' || option == ':' ? bad_option(option, argv)
						   : parse_option(option, optarg, arguments));
		if (arguments->wants_help)
			return NULL;
	}
	options->command = optind < argc ? argv + optind : NULL;
	if (arguments->all_cpus && options->counting.scope != SCOPE_CPUS)
		TRY(in_option("-a", stat_choose_scope(options, SCOPE_HOST, NULL)));

	enum count_scope scope = options->counting.scope;

	if (scope == SCOPE_COMMAND && !options->command)
		return error_new("nothing to count; give a command after --, or -a or -p");
	if (arguments->per_cpu && scope < SCOPE_CPUS)
		return error_new("--per-cpu needs whole CPUs; add -a or -C");
	if (arguments->per_thread && scope != SCOPE_PROCESSES && scope != SCOPE_THREADS)
		return error_new("--per-thread needs running tasks; add -p or -t");
	options->counting.is_separate = arguments->per_cpu || arguments->per_thread;
	return NULL;
}

int stat_main(int argc, char **argv)
{
	CLEANUP(arguments_deinit)
	struct stat_arguments arguments = { .options = { .write = counts_write_text,
							 .shows_domains = true } };
	struct error *error = stat_limit_privileges() ?: parse(argc, argv, &arguments);

	if (error)
		return fail(error, EXIT_USAGE);
	return arguments.wants_help ? fputs(help, stdout) < 0 : stat_run(&arguments.options);
}
