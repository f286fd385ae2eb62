/* OProfile's commands. Each is a subcommand, and a name that the program may be run by. */
#pragma once

#include <xprof/base.h>

struct compat_command {
	const char *name;
	int (*run)(int argc, char **argv);
	bool samples; /* only those may use capabilities that the program's file grants */
};

/* Ends with one that has no name. */
extern const struct compat_command compat_commands[];

/* NULL if there is none of that name. */
const struct compat_command *compat_find(const char *name);
