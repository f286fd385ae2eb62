/* OProfile's commands. Each is a subcommand, and a name that the program may be run by. */
#pragma once

#include <getopt.h>

#include <xprof/base/error.h>

struct compat_command {
	const char *name;
	int (*run)(int argc, char **argv);
	bool samples; /* only those may use capabilities that the program's file grants */
};

/* Ends with one that has no name. */
extern const struct compat_command compat_commands[];

/* NULL if there is none of that name. */
const struct compat_command *compat_find(const char *name);

int opcontrol_main(int argc, char **argv);
int opreport_main(int argc, char **argv);
int opannotate_main(int argc, char **argv);
int oparchive_main(int argc, char **argv);
int operf_main(int argc, char **argv);

#define OPTION_HELP 255

/* getopt_long, but -? gives OPTION_HELP. */
int compat_getopt(int argc, char **argv, const char *letters, const struct option *long_options);

/* Returns the exit status. */
int compat_print_version(const char *name);

struct record_arguments;

/* record_arguments_finish, with what opcontrol and operf add to the options' oprofile. */
MUST_CHECK struct error *compat_finish_arguments(struct record_arguments *arguments);
