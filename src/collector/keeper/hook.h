/* Runs the --on-rotate command on finished segments, one at a time, without ever waiting for it. */
#pragma once

#include <sys/types.h>

#include <xprof/keeper.h>
#include <xprof/parse.h>

struct hook {
	const struct keeper_options *options;
	string_vec paths; /* oldest first; the first is the running command's */
	pid_t pid;	  /* 0 if none is running */
};

void hook_add(struct hook *hook, const char *name);

/* Collects a command that has ended, and starts the next. */
void hook_advance(struct hook *hook);

/* Call before deleting a segment. False if the command has it now. */
bool hook_withdraw(struct hook *hook, const char *name);

/* Says which segments were never handed over. A running command is left to finish. */
void hook_deinit(struct hook *hook);

PRINTF(2) void keeper_tell(const struct keeper_options *options, const char *format, ...);
