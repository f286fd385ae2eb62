/* OProfile's ocount, as a command line for the same counting as xprof stat's. */
#include <inttypes.h>
#include <string.h>

#include "cmd.h"
#include "run.h"

#define DEFAULT_EVENT "CPU_CLK_UNHALTED"
#define INTERVAL_STEP_MS 100

static const char help[] =
	"Usage: ocount [options] [-s | -p PIDS | -r TIDS | -C CPUS | command [args]]\n"
	"\n"
	"Counts events, as OProfile's ocount does. See also xprof stat.\n"
	"\n"
	"  -s, --system-wide           the whole host\n"
	"  -p, --process-list PIDS     running processes, with their children\n"
	"  -r, --thread-list TIDS      running threads\n"
	"  -C, --cpu-list CPUS         these CPUs, such as 0,2-3\n"
	"  -e, --events EVENTS         NAME[:unitmask[:kernel[:user]]], or any of xprof list;\n"
	"                              default " DEFAULT_EVENT "\n"
	"  -t, --separate-thread       a count for each thread, with -p or -r\n"
	"  -c, --separate-cpu          a count for each CPU, with -s or -C\n"
	"  -i, --time-interval MS[:N]  write the counts of each MS milliseconds, N times\n"
	"  -b, --brief-format          comma-separated values\n"
	"  -f, --output-file FILE      instead of standard output\n"
	"  -V, --verbose               show each event's encoding\n"
	"  -v, --version               show the version\n"
	"  -h, --help, -u, --usage     show this\n";

static const struct option long_options[] = {
	{ "system-wide", no_argument, NULL, 's' },
	{ "process-list", required_argument, NULL, 'p' },
	{ "thread-list", required_argument, NULL, 'r' },
	{ "cpu-list", required_argument, NULL, 'C' },
	{ "events", required_argument, NULL, 'e' },
	{ "separate-thread", no_argument, NULL, 't' },
	{ "separate-cpu", no_argument, NULL, 'c' },
	{ "time-interval", required_argument, NULL, 'i' },
	{ "brief-format", no_argument, NULL, 'b' },
	{ "output-file", required_argument, NULL, 'f' },
	{ "verbose", no_argument, NULL, 'V' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	{ "usage", no_argument, NULL, 'u' },
	{ 0 },
};

struct switches {
	const char *answer; /* to print instead of counting */
	bool per_thread, per_cpu, is_verbose;
};

/* The timestamps have tenths of a second, so ocount rounds an interval to those. */
static struct error *parse_interval(const char *text, struct stat_options *options)
{
	AUTO_FREE char *copy = strdup(text);
	uint64_t length, number = 0;
	char *rest = copy;

	TRY_ALLOC(copy);
	TRY(parse_number(strsep(&rest, ":"), 1, INT32_MAX, &length));
	if (rest)
		TRY(parse_number(rest, 1, INT32_MAX, &number));
	length = MAX((length + INTERVAL_STEP_MS / 2) / INTERVAL_STEP_MS, 1) * INTERVAL_STEP_MS;
	options->interval = length * NS_PER_MS;
	if (__builtin_mul_overflow(options->interval, number, &options->duration))
		options->duration = 0;
	return NULL;
}

static struct error *parse_option(int option, const char *text, struct stat_options *options,
				  struct switches *switches)
{
	switches->per_thread |= option == 't';
	switches->per_cpu |= option == 'c';
	switches->is_verbose |= option == 'V';
	switch (option) {
	case 's':
		return in_option("-s", stat_choose_scope(options, SCOPE_HOST, NULL));
	case 'p':
		return in_option("-p", stat_choose_scope(options, SCOPE_PROCESSES, text));
	case 'r':
		return in_option("-r", stat_choose_scope(options, SCOPE_THREADS, text));
	case 'C':
		return in_option("-C", stat_choose_scope(options, SCOPE_CPUS, text));
	case 'e':
		return in_option("-e", events_parse_uncounted(text, &options->counting.events));
	case 'i':
		return in_option("-i", parse_interval(text, options));
	case 'b':
		options->write = counts_write_ocount_brief;
		return NULL;
	case 'f':
		options->output = text;
		return *text ? NULL : error_new("-f: the file name is empty");
	case 'v':
		switches->answer = "ocount: xprof " XPROF_VERSION "\n";
		return NULL;
	case 'h':
	case 'u':
		switches->answer = help;
		return NULL;
	default:
		return NULL;
	}
}

static struct error *parse(int argc, char **argv, struct stat_options *options,
			   struct switches *switches)
{
	for (int option; (option = getopt_long(argc, argv, "+:sp:r:C:e:tci:bf:Vvhu", long_options,
					       NULL)) >= 0;) {
		TRY(option == '?' || option == ':'
			    ? bad_option(option, argv)
			    : parse_option(option, optarg, options, switches));
		if (switches->answer)
			return NULL;
	}

	enum count_scope scope = options->counting.scope;

	options->command = optind < argc ? argv + optind : NULL;
	if (scope == SCOPE_COMMAND && !options->command)
		return error_new("nothing to count; give a command, or -s, -p, -r or -C");
	if (switches->per_cpu && scope < SCOPE_CPUS)
		return error_new("--separate-cpu needs whole CPUs; add -s or -C");
	if (switches->per_thread && scope != SCOPE_PROCESSES && scope != SCOPE_THREADS)
		return error_new("--separate-thread needs running tasks; add -p or -r");
	options->counting.is_separate = switches->per_cpu || switches->per_thread;
	return options->counting.events.len
		       ? NULL
		       : events_parse_uncounted(DEFAULT_EVENT, &options->counting.events);
}

int ocount_main(int argc, char **argv)
{
	CLEANUP(stat_options_deinit) struct stat_options options = { .write = counts_write_ocount };
	struct switches switches = { 0 };
	struct error *error = stat_limit_privileges() ?: parse(argc, argv, &options, &switches);

	if (error)
		return fail(error, EXIT_USAGE);
	if (switches.answer)
		return fputs(switches.answer, stdout) < 0;
	vec_each(event, &options.counting.events)
		if (switches.is_verbose)
			say("%s is perf's type %u, config %#" PRIx64, event->name, event->type,
			    event->config);
	return stat_run(&options);
}
