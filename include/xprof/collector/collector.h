/* The parts of the collecting process. src/recorder wires them together. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include <xprof/collector/broker.h>
#include <xprof/collector/events.h>
#include <xprof/stream/source.h>

#define STATUS_SIGNALLED 128 /* plus the signal's number */

/* The profiled command: forked at once, before xprof has changed anything, and started later. */
struct command {
	pid_t pid; /* 0 if there is none */
	const char *name;
	int gate; /* a socket to the waiting child */
	bool running;
	int status; /* as a shell would give it */
};

MUST_CHECK struct error *command_fork(struct command *command, char *const *argv);

/* If it cannot be run, status is 127 or 126. */
MUST_CHECK struct error *command_start(struct command *command);

/* Sets status and clears running if the command has ended. */
void command_reap(struct command *command, bool wait);

/* Dismisses a command that was never started. */
void command_deinit(struct command *command);

/* Each thread needs descriptors of its own. Call it after the command has been forked. */
void raise_file_limit(void);

#define WAIT_STACKS_A_SECOND 4000 /* at most, for --off-cpu, on each CPU */

struct stack_ends;

struct perf_options {
	event_vec events;
	struct rate rate;
	uint64_t default_frequency; /* for an event that has no rate */
	bool stacks;
	uint32_t stack_bytes; /* to copy of a program's stack; 0 follows frame pointers */
	bool system_wide;
	bool is_beside_guests;
	bool off_cpu; /* it needs stacks */
	u32_vec cpus; /* empty: all */
	u32_vec pids;
	u32_vec tids;
	pid_t command;			     /* sampled from its exec, when nothing above is */
	const struct stack_ends *stack_ends; /* or NULL */
	size_t helpers;			     /* threads that copy stacks */
};

/* The options must outlive the source. */
MUST_CHECK struct error *perf_source_create(const struct perf_options *options, struct feed *feed,
					    struct source **out);

enum privileges {
	PRIVILEGES_TO_SAMPLE = 1 << 0,
	PRIVILEGES_TO_READ = 1 << 1, /* programs' files and the kernel's symbols */
	PRIVILEGES_TO_WRITE = 1 << 2,
	PRIVILEGES_TO_GUARD = 1 << 3,
};

/* Leaves the calling thread, of the capabilities that it has, those that these uses need. */
MUST_CHECK struct error *privileges_keep(unsigned int uses);

/* The same, but only for an ordinary user to whom the program's file has granted more. */
MUST_CHECK struct error *privileges_limit_granted(unsigned int uses);

/* Gives up whatever the program's file has added to the caller's own privileges. */
MUST_CHECK struct error *privileges_disown(void);

/* Leaves the calling process no capability, nor any program that it runs, even as root. */
MUST_CHECK struct error *privileges_renounce(void);

/* Leaves the calling process no capability, and no system call that opens, runs or signals. */
MUST_CHECK struct error *sandbox_enter(void);

enum stop_reason {
	STOP_FINISHED, /* the command or the watched tasks ended */
	STOP_DURATION,
	STOP_SIGNAL,
	STOP_RESOLVER_GONE,
	STOP_RESOLVER_STUCK,
};

struct collector {
	struct feed feed;
	struct command command;
	source_vec sources;
	size_t started; /* how many of them */
	int signals;	/* a signalfd */
	bool hangup_rotates;
	enum stop_reason reason;
	int signal;	  /* for STOP_SIGNAL */
	bool interrupted; /* a signal that asks xprof to end has come */
};

/* From here on, signals arrive only where they cannot leave a guest paused. */
MUST_CHECK struct error *collector_take_signals(struct collector *collector);

/* Waits for the resolver's one-byte answer, 0 for ever. If there is none, reason says why. */
bool collector_await_resolver(struct collector *collector, uint64_t timeout);

MUST_CHECK struct error *collector_start(struct collector *collector);

/* Runs until there is a reason to stop. duration is 0 for no limit. */
MUST_CHECK struct error *collector_run(struct collector *collector, uint64_t duration);

/* Stops and destroys the sources. */
MUST_CHECK struct error *collector_stop(struct collector *collector);

/* Waits for the command to end, passing signals on to it. */
void collector_await_command(struct collector *collector);
