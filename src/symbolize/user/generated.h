/* The code that one process generates, named by its jitdump or its perf map. */
#pragma once

#include "code_file.h"
#include "files.h"

struct generated_code;

/*
 * task is a thread of the process. is_timed: samples' times can be compared with the files'.
 * NULL if memory ran out.
 */
struct generated_code *generated_code_create(const struct broker_link *link, struct writer *writer,
					     uint32_t pid, uint32_t task, bool is_timed);

/* Reads the files a last time. */
void generated_code_finish(struct generated_code *code);
void generated_code_destroy(struct generated_code *code);

bool is_jitdump(const struct mapping_message *mapping);
void generated_code_add_jitdump(struct generated_code *code, const struct mapping_message *mapping);

/* Reads what is new, and names the frames that were recorded before their names came. */
void generated_code_update(struct generated_code *code);

/*
 * The location holds until the next call. For an address without a name it gives a location only
 * if has_no_file: a file's own image says more.
 */
bool generated_code_locate(struct generated_code *code, uint64_t address, uint64_t time,
			   bool has_no_file, struct location *location);
