/*
 * The perf maps and jitdumps of processes with a JIT. What tells their files from anyone else's is
 * kept from while they ran, because many write the file only as they end.
 */
#pragma once

#include <xprof/base/vec.h>
#include <xprof/stream/origin.h>
#include <xprof/stream/request.h>

struct jit_process {
	uint32_t pid;
	uint32_t own_pid; /* as its container numbers it */
	uid_t real_user, user;
	uint64_t started; /* by the wall clock */
	int tmp;	  /* its /tmp, if that is not this process's too; or -1 */
	uint64_t born_by; /* of a past run's process that is gone: its files are no younger; or 0 */
	bool has_successor; /* another has its number now, and may have written the same file */
};

struct jit_processes {
	VEC(struct jit_process) processes;
	struct origin_run run; /* a live one began before any command did, and its end is 0 */
};

MUST_CHECK struct error *jit_processes_add(struct jit_processes *set,
					   const struct request *request);
void jit_processes_remove(struct jit_processes *set, uint32_t pid);
void jit_processes_deinit(struct jit_processes *set);

/* The file must belong to the process's user, and have been written since the process started. */
MUST_CHECK struct error *jit_open_perf_map(const struct jit_processes *set,
					   const struct request *request, int *fd);
MUST_CHECK struct error *jit_open_jitdump(const struct jit_processes *set,
					  const struct request *request, int *fd);

/* Of its arguments and its environment, the answer tells only whether they have that one option. */
MUST_CHECK struct error *jit_describe_process(const struct jit_processes *set,
					      const struct request *request, int *fd);
