/* Reads, as it grows, a file in which a process names its JIT code. */
#pragma once

#include "jit_table.h"

struct jit_file {
	int fd; /* -1 until there is one */
	uint64_t offset;
	/*
	 * What is still to be read was announced after this: the last write that ended with a whole
	 * entry, and so emptied the runtime's buffer.
	 */
	uint64_t settled_at;
	uint64_t stale_until; /* what a perf map had by then is of code that has gone */
	uint64_t modified;
	uint64_t tail_hash; /* of the bytes before offset, to notice a rewrite */
	bool has_times;	    /* that can be used; a jitdump's header may clear it */
	struct jit_table table;
};

void jit_file_deinit(struct jit_file *file);

/* Lines of "START SIZE NAME". A last line without a newline is taken only if is_last. */
MUST_CHECK struct error *perf_map_read(struct jit_file *file, bool is_last);

MUST_CHECK struct error *jitdump_read(struct jit_file *file);
