/* Runs a recording: the command, the sources, the resolver and the sink. */
#pragma once

#include <xprof/base/image_options.h>
#include <xprof/collector/collector.h>
#include <xprof/xen/xen.h>

/* A perf record's size is 16 bits; the kernel trims the copy to fit. */
#define MAX_STACK_BYTES 65528

enum sink_kind {
	SINK_FILE,
	SINK_FOLDER, /* of segments */
	SINK_MEMORY, /* only for a child, whose parent takes the segments: see child.h */
};

struct sink_options {
	enum sink_kind kind;
	const char *path;
	uint64_t rotation;	      /* how long a segment lasts; 0 for the whole run */
	uint64_t keep_bytes, keep_ns; /* of a folder; 0 for no limit */
	const char *hook;	      /* a shell command for a folder's segments, or NULL */
	bool must_be_whole;	      /* a folder that lacks a segment at the end is a failure */
	int socket;		      /* for memory; recorder_child_start sets it */
};

struct peek;

/* It runs in the resolver, before anything of a sample is written. All zeroes takes every one. */
struct sample_filter {
	bool (*takes)(const void *context, const struct peek *sample);
	const void *context;
};

struct recorder_totals {
	uint64_t samples, lost, bytes, segments;
};

/* Any thread may call these, and so may the resolver, in its sandbox. Each may be NULL. */
struct recorder_callbacks {
	void (*tell_user)(const char *line);
	void (*on_begin)(void);
	void (*on_progress)(uint64_t seconds, const struct recorder_totals *totals);
};

struct recorder_options {
	/* What is sampled: the whole host, or these tasks, or else the command. */
	bool whole_host; /* guests and Xen's sources need it */
	u32_vec pids, tids;
	u32_vec cpus;	      /* empty: all */
	char *const *command; /* or NULL; the recording ends when it does */
	const char *guests;   /* a list as --passive-domains has it, or NULL */
	uint64_t duration;    /* 0: no limit */

	event_vec events; /* empty: the default. They are shared out between perf and xenoprof. */
	struct rate rate;
	bool stacks;
	bool off_cpu;		/* also where tasks wait; it needs stacks */
	uint32_t stack_bytes;	/* to copy for unwinding; 0 follows frame pointers */
	struct xen_options xen; /* its events, rate, stacks and images follow from those here */
	struct image_options images;
	struct sample_filter filter;

	struct sink_options sink;
	const char *command_line;     /* for the recording to show */
	struct oprofile_def oprofile; /* for it to keep; all zeroes but for opcontrol and operf */
	bool notifies_systemd;
	struct recorder_callbacks callbacks;
};

/* Frees its vectors and images. It owns no string. */
void recorder_options_deinit(struct recorder_options *options);

enum recorder_status {
	RECORDER_FINISHED,
	RECORDER_INTERRUPTED, /* by a signal, before it began */

	/* These come with an error. */
	RECORDER_NOT_STARTED,
	RECORDER_COMMAND_NOT_RUN,
	RECORDER_FAILED, /* later. tell_user has had the error, as the command may run on. */
	RECORDER_KILLED, /* a child's process */
};

struct recorder_result {
	enum recorder_status status;
	int signal;	    /* that interrupted it */
	int command_status; /* as a shell would give it; 0 if the duration ended the command */
	bool is_complete;   /* the sink has a whole recording, perhaps one that was cut short */
	struct recorder_totals totals; /* if so */
};

/*
 * Returns when the recording and the command have ended. For good, it blocks the process's signals
 * and drops its privileges, so a caller with more to do uses child.h. Call it before any thread.
 */
MUST_CHECK struct error *recorder_run(const struct recorder_options *options,
				      struct recorder_result *result);

/* Undoes what killed recorders have left in Xen, and tells the user if there was anything. */
MUST_CHECK struct error *recorder_restore_xen(void (*tell_user)(const char *line));

/* In dom0, leaves /proc/kcore with systemd, so that the service needs no CAP_SYS_RAWIO for it. */
MUST_CHECK struct error *recorder_store_kcore(void);
