/* What /proc says of running tasks, and of xprof's own namespaces. */
#pragma once

#include <xprof/base/error.h>
#include <xprof/base/vec.h>

#define FOREIGN_PROC \
	"/proc is that of another pid namespace; mount this one's, as unshare --mount-proc does"

bool has_number(const u32_vec *numbers, uint32_t wanted);

/* If not, its numbers are those of other tasks, and nothing below finds any. */
bool proc_is_own(void);
bool in_pid_namespace(void);

/* What this time namespace adds to CLOCK_MONOTONIC, modulo 2^64. */
uint64_t monotonic_offset(void);

MUST_CHECK struct error *find_process(uint32_t tid, uint32_t *pid);

/* By CLOCK_BOOTTIME, rounded down to a tick. False if the task has ended. */
bool read_start_time(uint32_t tid, uint64_t *start);

/* These append. A task that has ended has nothing: tasks end at any time. */
MUST_CHECK struct error *list_processes(u32_vec *pids);
MUST_CHECK struct error *list_threads(uint32_t pid, u32_vec *tids);
MUST_CHECK struct error *list_children(uint32_t tid, u32_vec *pids);
