/* The table of OProfile's commands, and what several of them share. */
#include "compat.h"

#include <stdio.h>
#include <string.h>

#include "cmd.h"
#include "record/arguments.h"

const struct compat_command compat_commands[] = {
	{ "opcontrol", opcontrol_main, false },
	{ "opreport", opreport_main, false },
	{ "opannotate", opannotate_main, false },
	{ "oparchive", oparchive_main, false },
	{ "operf", operf_main, true },
	{ "ocount", ocount_main, true },
	{ 0 },
};

const struct compat_command *compat_find(const char *name)
{
	for (const struct compat_command *command = compat_commands; command->name; command++)
		if (strcmp(command->name, name) == 0)
			return command;
	return NULL;
}

int compat_getopt(int argc, char **argv, const char *letters, const struct option *long_options)
{
	const int option = getopt_long(argc, argv, letters, long_options, NULL);

	return option == '?' && optopt == '?' ? OPTION_HELP : option;
}

int compat_print_version(const char *name)
{
	return printf("%s: xprof " XPROF_VERSION "\n", name) < 0;
}

struct error *compat_finish_arguments(struct record_arguments *arguments)
{
	struct oprofile_def *oprofile = &arguments->options.oprofile;

	arguments->options.xen.prefers_xenoprof = true;
	oprofile->is_set = true;
	oprofile->cpu_khz = (uint32_t)(cpu_hertz() / 1000);
	return record_arguments_finish(arguments);
}
