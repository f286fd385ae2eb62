/* Reads, as it grows, a file in which a process names the code that it generates. */
#pragma once

#include "code_table.h"

struct code_file {
	int fd; /* -1 until there is one */
	uint64_t offset;
	uint64_t read_at; /* when it was last read to its end, or found missing */
	uint64_t modified;
	uint64_t tail_hash; /* of the bytes before offset, to notice a rewrite */
	bool has_times;	    /* that can be used; a jitdump's header may clear it */
	struct code_table table;
};

void code_file_deinit(struct code_file *file);

/* Lines of "START SIZE NAME". A last line without a newline is taken only if is_last. */
MUST_CHECK struct error *perf_map_read(struct code_file *file, bool is_last);

MUST_CHECK struct error *jitdump_read(struct code_file *file);
