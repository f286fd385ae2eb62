/* The host's processes and threads, and what each has mapped, kept up to date by messages. */
#pragma once

#include <xprof/base/map.h>
#include <xprof/symbolize/resolver.h>

#include "jit.h"

struct mapping {
	uint64_t start, end;
	uint64_t offset;
	uint64_t since; /* an earlier sample may have been in something else */
	struct sighting sighting;
	struct mapped_file *file;
	bool is_compared; /* memory that has been found to be no copy of a file's code */
};

struct thread {
	char comm[COMM_BYTES];
	bool ended;
};

struct process {
	uint32_t pid;
	struct jit_code *jit;  /* NULL until it has memory for any */
	uint64_t jit_ended_at; /* when an exec last threw JIT code away; or 0 */
	/*
	 * Sorted, and none overlap. The vector's spare room lies before the index gap, where the
	 * last change was, as the next mapping is mostly its neighbour. See process_mapping.
	 */
	VEC(struct mapping) mappings;
	size_t gap;
	VEC(struct mapping) displaced; /* of files, where memory has since been mapped */
	struct jit_heritage heritage;
	struct map threads; /* by tid */
	uint64_t layout;    /* changes with the mappings, and is never used twice; 0 before any */
	uint64_t mapped_at; /* no mapping is newer */
};

/* A thread is still sampled for a moment after its exit has been told. */
struct ended_thread {
	uint32_t pid, tid;
	uint64_t time;
};

struct tasks {
	struct file_set files;
	struct writer *writer;
	uint64_t next_update; /* of the names of JIT code */
	struct map processes; /* by pid */
	struct map jit_codes; /* theirs, by pid */
	uint64_t layouts;
	VEC(struct ended_thread) ended;
};

MUST_CHECK struct error *
tasks_add_mapping(struct tasks *tasks, const struct mapping_message *message, uint64_t wall_time);

/* Takes MESSAGE_COMM, MESSAGE_EXEC, MESSAGE_FORK and MESSAGE_EXIT. */
MUST_CHECK struct error *tasks_update(struct tasks *tasks, const struct task_message *message);

/* Drops the threads that ended well before now, and the processes that they leave empty. */
void tasks_expire(struct tasks *tasks, uint64_t now);

/* Reads what processes have said of their JIT code: often, before a part ends, and at the end. */
void tasks_update_jit(struct tasks *tasks, uint64_t horizon);
void tasks_flush_jit(struct tasks *tasks);
void tasks_finish_jit(struct tasks *tasks);

void tasks_forget(struct tasks *tasks);
void tasks_deinit(struct tasks *tasks);

static inline struct process *tasks_find(const struct tasks *tasks, uint32_t pid)
{
	return map_get_pointer(&tasks->processes, pid);
}

static inline struct mapping *process_mapping(const struct process *process, size_t index)
{
	const size_t spare = process->mappings.cap - process->mappings.len;

	return &process->mappings.data[index < process->gap ? index : index + spare];
}

/* "" if unknown. process may be NULL, as for the next one. */
const char *process_comm(const struct process *process, uint32_t tid);

/* With its file read; or NULL. */
struct mapping *tasks_find_mapping(struct tasks *tasks, const struct process *process,
				   uint64_t address, uint64_t time);

enum located {
	NOT_LOCATED,	 /* nothing is known to have been there at that time */
	LOCATED_FOR_NOW, /* it may be JIT code: the location holds until the next call */
	LOCATED,	 /* it holds as long as the process's layout */
};

enum located tasks_locate(struct tasks *tasks, const struct process *process, uint64_t address,
			  uint64_t time, struct location *location);
