/* Reads, as it grows, a file in which a process names its JIT code. */
#pragma once

#include <xprof/base/buffer.h>

#include "jit_table.h"

struct jit_file_status {
	uint64_t size;
	uint64_t modified; /* by any clock */
	uint64_t age;	   /* of the last write */
};

/* For a file that is in a guest. It is empty until it has been found. */
struct jit_reader {
	struct error *(*stat)(struct jit_reader *reader, struct jit_file_status *status);
	struct error *(*read)(struct jit_reader *reader, uint64_t offset, void *to, size_t size,
			      size_t *got);
};

struct jit_file {
	int fd;			   /* -1 until there is one */
	struct jit_reader *reader; /* if not NULL, it stands for the descriptor */
	uint64_t offset;
	/*
	 * What is still to be read was announced after this: the last write that ended with a whole
	 * entry, and so emptied the runtime's buffer.
	 */
	uint64_t settled_at;
	uint64_t stale_until; /* what a perf map had by then is of code that has gone */
	uint64_t modified;
	uint64_t tail_hash;   /* of the bytes before offset, to notice a rewrite */
	bool has_times;	      /* that can be used; a jitdump's header may clear it */
	bool is_in_long_line; /* whose start has been taken */
	struct buffer frames; /* from a jitdump, for the function that comes next */
	struct jit_table table;
};

void jit_file_deinit(struct jit_file *file);

static inline bool jit_file_is_open(const struct jit_file *file)
{
	return file->fd >= 0 || file->reader;
}

MUST_CHECK struct error *jit_file_stat(int fd, struct jit_file_status *status);

/* Lines of "START SIZE NAME". A last line without a newline is taken only if is_last. */
MUST_CHECK struct error *perf_map_read(struct jit_file *file, bool is_last);

MUST_CHECK struct error *jitdump_read(struct jit_file *file);
