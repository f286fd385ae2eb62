/* The table of subcommands, and the choice of one by the arguments or the program's name. */
#include "cmd.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/suggest.h>
#include <xprof/collector/collector.h>
#include <xprof/xen/xen.h>

#include "compat/compat.h"

static const struct subcommand {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
	bool samples; /* only those may use capabilities that the program's file grants */
} subcommands[] = {
	{ "record", record_main, "sample a command, the host, Xen and its guests into a recording",
	  true },
	{ "report", report_main, "show where the time in a recording went", false },
	{ "script", script_main, "print every sample, as perf script does", false },
	{ "annotate", annotate_main, "show a function's samples by line and instruction", false },
	{ "diff", diff_main, "show what changed between two recordings", false },
	{ "archive", archive_main, "pack a recording with its binaries, for another machine",
	  false },
	{ "push", push_main, "send a recording to Pyroscope or Parca", false },
	{ "top", top_main, "show, live, where the time goes", false },
	{ "stat", stat_main, "count events, and the CPU time of guests", true },
	{ "list", list_main, "list the events that this machine supports", false },
	{ "import", import_main, "make a recording of a perf.data", false },
	{ "info", info_main, "describe a recording, or check it for damage", false },
	{ "doctor", doctor_main, "say what works on this host, and how to get the rest", false },
	{ "service", service_main, "record the host and its guests for weeks, as xprof.service",
	  false },
};

static void print_help(FILE *to)
{
	fputs("Usage: xprof SUBCOMMAND [options]\n\n"
	      "A sampling profiler for Linux, Xen and its guests.\n\n",
	      to);
	for (size_t i = 0; i < ARRAY_LEN(subcommands); i++)
		fprintf(to, "  %-10s %s\n", subcommands[i].name, subcommands[i].summary);
	for (const struct compat_command *command = compat_commands; command->name; command++)
		fprintf(to, "%s %s%s", command == compat_commands ? "\nAs in OProfile:" : "",
			command->name, command[1].name ? "" : "\n");
	fputs("\n  -h, --help     show this; each subcommand has its own\n"
	      "  -V, --version  show the version\n",
	      to);
}

static int start(int (*entry)(int argc, char **argv), bool samples, int argc, char **argv)
{
	struct error *error = samples ? NULL : privileges_disown();

	return error ? fail(error, EXIT_FAILURE) : entry(argc, argv);
}

static int run(int argc, char **argv)
{
	const struct compat_command *compat = compat_find(argv[0]);
	struct suggestion suggestion = { .typed = argv[0] };

	if (compat)
		return start(compat->run, compat->samples, argc, argv);
	for (size_t i = 0; i < ARRAY_LEN(subcommands); i++) {
		suggestion_consider(&suggestion, subcommands[i].name);
		if (strcmp(argv[0], subcommands[i].name) == 0)
			return start(subcommands[i].run, subcommands[i].samples, argc, argv);
	}
	for (compat = compat_commands; compat->name; compat++)
		suggestion_consider(&suggestion, compat->name);
	say("unknown %s '%s'; %ssee xprof --help", argv[0][0] == '-' ? "option" : "subcommand",
	    argv[0], suggestion.advice);
	return EXIT_USAGE;
}

/* A file must never land on a standard descriptor that the caller left closed. */
static void occupy_standard_fds(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	occupy_standard_fds();
	if (argc > 0 && compat_find(basename(argv[0]))) {
		argv[0] = basename(argv[0]);
		return run(argc, argv);
	}
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return run(2, (char *[]){ argv[2], (char[]){ "--help" }, NULL });
	if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
	    strcmp(argv[1], "-h") == 0) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
		puts("xprof " XPROF_VERSION);
		printf("Xen: %s\n", xen_known_releases() ?: "not in this build");
		return EXIT_SUCCESS;
	}
	return run(argc - 1, argv + 1);
}
