/* Finds the intact chunks of a file, stepping over damage. */
#pragma once

#include <zstd.h>

#include <xprof/base/buffer.h>
#include <xprof/base/cursor.h>
#include <xprof/stream/reader.h>

#include "format.h"

struct chunk {
	uint64_t offset;
	struct chunk_header header;
};

struct chunk_reader {
	int fd;
	uint64_t size; /* when it was opened: a recorder may still be appending */
	uint64_t offset;
	struct chunk_header previous; /* all zeroes before the first chunk */
	struct damage *damage;
	ZSTD_DCtx *zstd;
	struct buffer stored;
	struct buffer raw;
};

/* Fails if the file is not a recording. Call deinit either way. */
MUST_CHECK struct error *chunk_reader_init(struct chunk_reader *chunks, const char *path,
					   struct damage *damage);
void chunk_reader_deinit(struct chunk_reader *chunks);

/* The next chunk whose checksums hold. At the end of the file *found is false. */
MUST_CHECK struct error *chunk_next(struct chunk_reader *chunks, struct chunk *chunk, bool *found);

/* The payload, valid until the next call of either function. It has failed if it is damaged. */
MUST_CHECK struct error *chunk_load(struct chunk_reader *chunks, const struct chunk *chunk,
				    struct cursor *payload);
