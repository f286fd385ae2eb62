/* Compresses, frames and appends chunks, and places the second copies of definitions. */
#pragma once

#include <zstd.h>

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

#include "format.h"

struct pending_copy {
	struct buffer chunk;
	uint64_t due; /* the file size from which it may be written */
};

struct chunk_writer {
	int fd;
	uint32_t recording_id;
	uint32_t part;
	uint32_t sequence;
	uint64_t written;
	ZSTD_CCtx *zstd;
	VEC(struct pending_copy) copies;
};

MUST_CHECK struct error *chunk_writer_init(struct chunk_writer *chunks, int fd);
void chunk_writer_deinit(struct chunk_writer *chunks);

/*
 * The payload is the pieces in order. Each gets zstd blocks of its own, and so its own entropy
 * tables. An end chunk is preceded by all the copies still owed.
 */
MUST_CHECK struct error *chunk_write(struct chunk_writer *chunks, enum chunk_kind kind,
				     const struct buffer *pieces, size_t count);
