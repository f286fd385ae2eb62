/* One process's JIT code, named by its jitdump or its perf map. */
#pragma once

#include "files.h"
#include "jit_file.h"
#include "jit_table.h"

struct jit_code;

/* The code that a process has from its parent. All zeroes is none. */
struct jit_heritage {
	struct jit_code *code;
	uint64_t forked_at;
	uint64_t
		read_at; /* the parent's files then had all that it had announced before the fork */
};

struct jit_owner {
	uint32_t pid, task;   /* the latter is any of its threads */
	uint32_t runtime;     /* an image_flag, or 0 */
	uint64_t stale_until; /* a perf map last written before is of an earlier program */
	struct jit_heritage heritage;
	bool wants_rules;
};

/* NULL if memory ran out. */
struct jit_code *jit_code_create(const struct file_finder *finder, struct writer *writer,
				 const struct jit_owner *owner);

/* The image_flag of the runtime that has a file of that name, or 0. */
uint32_t jit_runtime_of(const char *name);

/* Whether it is of a JVM that is known to lack the option which keeps them. */
bool jit_code_drops_frame_pointers(const struct jit_code *code);

/* Both count one more user of the code, until jit_heritage_deinit. */
struct jit_heritage jit_code_fork(struct jit_code *code, uint64_t time);
struct jit_heritage jit_heritage_copy(struct jit_heritage heritage);
void jit_heritage_deinit(struct jit_heritage *heritage);

/* For a guest's process. The readers, and the room for its tables, must outlive it. */
struct jit_code *jit_code_create_in_guest(struct writer *writer, uint32_t domain,
					  struct jit_reader *jitdump, struct jit_reader *perf_map,
					  struct jit_room *room);

/* Reads the files a last time. */
void jit_code_finish(struct jit_code *code);
void jit_code_destroy(struct jit_code *code);

bool is_jitdump(const struct mapping_message *mapping);
void jit_code_add_jitdump(struct jit_code *code, const struct mapping_message *mapping);

/*
 * Reads what is new, and names the frames that were recorded before their names came: less often
 * the longer the process has been quiet. Samples up to the horizon have been handled.
 */
void jit_code_update(struct jit_code *code, uint64_t horizon, uint64_t now);

/* The same at once, as the part of the recording is about to end. */
void jit_code_flush(struct jit_code *code);

/*
 * The location holds until the next call. For an address without a name it gives a location only
 * if has_no_file: a file's own image says more.
 */
bool jit_code_locate(struct jit_code *code, uint64_t address, uint64_t time, bool has_no_file,
		     struct location *location);
