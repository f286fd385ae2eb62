/*
 * Runs the --on-rotate command on finished segments, one at a time, without ever waiting for it.
 * Until it has succeeded for a segment, a file .NAME.unshipped says so, also to later runs.
 */
#pragma once

#include <sys/types.h>

#include <xprof/base/map.h>
#include <xprof/base/parse.h>

#include "sink.h"

struct hook {
	const struct recorder_options *options;
	int folder;
	string_vec paths; /* in turn; the first is the running command's */
	pid_t pid;	  /* 0 if none is running */
	size_t retries;	  /* how many at the front of paths have been tried before */
	bool has_failed;  /* for a segment that is not among the paths */
	bool works;	  /* it succeeded for the latest new segment */

	uint64_t rounds;	   /* of retries */
	struct map failed_retries; /* how many, by a segment's number */
};

void hook_add(struct hook *hook, const char *name);

/* Adds what the command has yet to succeed for. Call it while there are no paths. */
void hook_add_unshipped(struct hook *hook);

/* Collects a command that has ended, and starts the next. */
void hook_advance(struct hook *hook);

/* Whether the command has yet to succeed for the segment. */
bool hook_is_pending(const struct hook *hook, const char *name);
bool hook_is_running_on(const struct hook *hook, const char *name);

/* For a segment that has been deleted. */
void hook_forget(struct hook *hook, const char *name);

/* Says which segments were never handed over. A running command is left to finish. */
void hook_deinit(struct hook *hook);
