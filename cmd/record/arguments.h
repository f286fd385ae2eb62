/* The recorder's options as people write them: on a command line, or in a file of settings. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/recorder/recorder.h>

/* Those that have a letter are that letter. */
enum record_option {
	RECORD_ALL_CPUS = 'a',
	RECORD_COUNT = 'c',
	RECORD_CPU = 'C',
	RECORD_EVENT = 'e',
	RECORD_FREQ = 'F',
	RECORD_STACKS = 'g',
	RECORD_HELP = 'h',
	RECORD_CLOCK = 'k',
	RECORD_OUTPUT = 'o',
	RECORD_QUIET = 'q',
	RECORD_PID = 'p',
	RECORD_TID = 't',
	RECORD_CALL_GRAPH = 256,
	RECORD_STACK_SIZE,
	RECORD_OFF_CPU,
	RECORD_IMAGE_PATH,
	RECORD_GUEST_ROOT,
	RECORD_XEN_TRACE,
	RECORD_INTERVAL,
	RECORD_ROTATE,
	RECORD_KEEP_SIZE,
	RECORD_KEEP_TIME,
	RECORD_ON_ROTATE,
	RECORD_DURATION,
	RECORD_PASSIVE_DOMAINS,
	RECORD_PASSIVE_IMAGES,
	RECORD_XEN,
	RECORD_VMLINUX,
	RECORD_XEN_SOURCE,
	RECORD_GUEST_FREQ,
	RECORD_GUEST_MEMORY,
};

/* All zeroes has none given. */
struct record_arguments {
	struct recorder_options options; /* complete after record_arguments_finish */
	struct buffer guests;		 /* the lists, joined */
	struct buffer command_line;	 /* that means the same */
	uint64_t interval;		 /* top's */
	bool wants_help, is_quiet;
	bool frame_pointers_only, guest_memory_off, keep_time_ends_in_m;
};

void record_arguments_deinit(struct record_arguments *arguments);

/* Takes a whole command line, whose first word is the subcommand. */
MUST_CHECK struct error *record_arguments_read(struct record_arguments *arguments, int argc,
					       char **argv);

/*
 * Or takes one option at a time, and adds it to the command line with its value as it was written.
 * The value must outlive the arguments, unless it is a list. It is NULL for -a and -g.
 */
MUST_CHECK struct error *record_arguments_set(struct record_arguments *arguments,
					      enum record_option option, const char *value);
void record_arguments_set_command(struct record_arguments *arguments, char *const *command);

/* Refuses options that do not go together, and fills in the defaults. */
MUST_CHECK struct error *record_arguments_finish(struct record_arguments *arguments);

extern const char record_help[];

/* Refuses a command for --on-rotate that would not get its segment. */
MUST_CHECK struct error *record_check_hook(const char *text);
