/* What the subcommands share: their entry points and their messages. */
#pragma once

#include <getopt.h>

#include <xprof/base/error.h>

#define EXIT_USAGE 2

/* argv[0] is the subcommand's name. Each returns the exit status. */
int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int script_main(int argc, char **argv);
int import_main(int argc, char **argv);
int annotate_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int archive_main(int argc, char **argv);
int push_main(int argc, char **argv);
int top_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int service_main(int argc, char **argv);
int info_main(int argc, char **argv);
int list_main(int argc, char **argv);
int stat_main(int argc, char **argv);
int ocount_main(int argc, char **argv);

/* One line on stderr after "xprof: ". Control characters are replaced: names are untrusted. */
PRINTF(1) void say(const char *format, ...);

/* Replaces control characters, in place. */
char *make_printable(char *line);

/* A line on stderr that the next one, or a message, replaces. It shows only on a terminal. */
void status_line_allow(void);
void status_line_show(const char *line);

/* say, as a callback. */
void tell_user(const char *line);

/* Says the error, frees it, and returns status. */
int fail(struct error *error, int status);

/* For what getopt_long returned as '?' or ':', given an option string that starts with ':'. */
RETURNS_ERROR struct error *bad_option(int result, char *const *argv);

/* Puts the option's name before a parser's error; passes NULL through. */
MUST_CHECK struct error *in_option(const char *name, struct error *error);
