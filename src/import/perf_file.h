/* The records of a perf.data, in file order, from either of its layouts, decompressed. */
#pragma once

#include <zstd.h>

#include <xprof/stream/notes.h>

#include "perf_header.h"

#define PERF_RECORD_FINISHED_ROUND 68

/* Bytes that have been read but not yet used. */
struct read_buffer {
	struct buffer bytes;
	size_t used;
};

struct perf_file {
	int fd;
	struct perf_header header;
	uint64_t data_left; /* not yet read; UINT64_MAX: up to the end of the input */
	struct read_buffer plain, unpacked;
	uint8_t *mapping; /* if not NULL, the whole file, within which plain has all the data */
	size_t mapped_size, released;
	struct buffer
		record_copy; /* a record of the mapping, where it cannot change as it is parsed */
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer packed; /* within plain, which does not move until this is used up */
	bool zstd_has_more;
	enum note_code why_incomplete; /* or NOTE_NONE */
};

/* Borrows fd. Call deinit either way. */
MUST_CHECK struct error *perf_file_init(struct perf_file *file, int fd);
void perf_file_deinit(struct perf_file *file);

/* Whether these bytes of a record stay valid until deinit. */
static inline bool perf_file_lends(const struct perf_file *file, const uint8_t *bytes)
{
	return (uintptr_t)bytes - (uintptr_t)file->mapping < file->mapped_size;
}

/* Lets go of the pages far before these bytes. They can still be read, only more slowly. */
void perf_file_release(struct perf_file *file, const uint8_t *bytes);

/*
 * The next record of the kernel's, or the end of a round; perf's other records go into the header.
 * The body is valid until the next call. At the end, record->size is 0.
 */
MUST_CHECK struct error *perf_file_next(struct perf_file *file, struct perf_event_header *record,
					struct cursor *body);
