/* What opreport, opannotate and oparchive share: options, specifications and the profile. */
#pragma once

#include "analysis.h"
#include "spec.h"

enum {
	OPTION_SESSION_DIR = OPTION_OWN,
	OPTION_READER, /* the first for a command's own use */
};

#define READING_LETTERS ":hvV:p:R:x"
#define SYMBOL_LETTERS "t:i:e:m:D:"

/* clang-format off */
#define READING_OPTIONS                                                       \
	{ "help", no_argument, NULL, 'h' },                                   \
	{ "usage", no_argument, NULL, 'h' },                                  \
	{ "version", no_argument, NULL, 'v' },                                \
	{ "verbose", required_argument, NULL, 'V' },                          \
	{ "session-dir", required_argument, NULL, OPTION_SESSION_DIR },       \
	{ "image-path", required_argument, NULL, 'p' },                       \
	{ "root", required_argument, NULL, 'R' },                             \
	{ "exclude-dependent", no_argument, NULL, 'x' },                      \
	{ "guest-root", required_argument, NULL, OPTION_GUEST_ROOT },         \
	{ "xen", required_argument, NULL, OPTION_XEN },                       \
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX },               \
	{ "passive-images", required_argument, NULL, OPTION_PASSIVE_IMAGES }

#define SYMBOL_OPTIONS                                       \
	{ "threshold", required_argument, NULL, 't' },       \
	{ "include-symbols", required_argument, NULL, 'i' }, \
	{ "exclude-symbols", required_argument, NULL, 'e' }, \
	{ "merge", required_argument, NULL, 'm' },           \
	{ "demangle", required_argument, NULL, 'D' }
/* clang-format on */

#define SYMBOL_HELP                                                                        \
	"  -t, --threshold PERCENT       leave out what has a smaller share\n"             \
	"  -i, --include-symbols LIST    only these functions; globs are allowed\n"        \
	"  -e, --exclude-symbols LIST    all but these\n"                                  \
	"  -m, --merge LIST              undo --separate: lib,cpu,tid,tgid,unitmask,all\n" \
	"  -D, --demangle HOW            none, normal (the default) or smart (the same)\n"

#define READING_HELP                                                                          \
	"  -x, --exclude-dependent       leave out what an application ran in other images\n" \
	"  -p, --image-path LIST         folders with binaries and debug files\n"             \
	"  -R, --root DIR                a file system with the same\n"                       \
	"      --session-dir DIR         default ./oprofile_data if it exists, and else\n"    \
	"                                /var/lib/oprofile\n"                                 \
	"      --vmlinux FILE  --xen FILE  --passive-images LIST  --guest-root DOMAIN:DIR\n"  \
	"                                better names, as for xprof report\n"                 \
	"  -V, --verbose LIST            say which recordings are read\n"                     \
	"  -v, --version                 show the version\n"                                  \
	"  -?, --help                    show this\n"                                         \
	"\n"                                                                                  \
	"A specification is any of these; a bare word is an image:\n" SPEC_HELP "\n"          \
	"See xprof-oprofile(1).\n"

/* All zeroes is a new one. */
struct reading_job {
	struct analysis analysis; /* for its images, symbolizer and output */
	const char *format;
	struct op_options options;
	bool with_addresses, with_lines, with_callers, no_dependents;
	struct buffer command;
	bool is_verbose, wants_version;

	struct spec specs[2];
	struct report_request requests[2];
	size_t count; /* 2 for a difference */
};

void reading_job_deinit(struct reading_job *job);

/* A command that reads sessions. Its state begins with the job. */
struct reading_command {
	const char *help;
	const char *letters;
	const struct option *long_options;
	bool takes_differences;

	/* Passes on to reading_take what it does not know. */
	struct error *(*take)(struct reading_job *job, int option, char **argv);
	struct error *(*check)(struct reading_job *job);
	struct error *(*run)(struct reading_job *job, const struct profile *profile);
};

MUST_CHECK struct error *reading_take(struct reading_job *job, int option, char **argv);

/* Parses, finds the recordings, and runs. Returns the exit status. */
int reading_main(const struct reading_command *command, struct reading_job *job, int argc,
		 char **argv);

/* Writes the profile to the job's output, and then says its warnings. */
MUST_CHECK struct error *reading_write(struct reading_job *job, const struct profile *profile);
void say_profile_warnings(const struct profile *profile);
