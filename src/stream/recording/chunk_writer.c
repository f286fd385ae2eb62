/* Compresses, numbers and appends a recording's chunks. */
#include "chunk_writer.h"

#include <string.h>
#include <sys/random.h>

#include <xprof/base/io.h>

/* Far enough that one bad sector or block does not take both copies. */
#define COPY_DISTANCE (64U << 10)
#define ZSTD_LEVEL 1
/* A smaller piece does not repay the header and tables of a block. */
#define OWN_BLOCK_MIN_BYTES 256

struct error *chunk_writer_init(struct chunk_writer *chunks, int fd)
{
	*chunks = (struct chunk_writer){ .fd = fd, .part = 1, .zstd = ZSTD_createCCtx() };
	TRY_ALLOC(chunks->zstd);
	ZSTD_CCtx_setParameter(chunks->zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	if (getrandom(&chunks->recording_id, sizeof(chunks->recording_id), GRND_NONBLOCK) < 0)
		chunks->recording_id = (uint32_t)clock_ns(CLOCK_REALTIME);
	return NULL;
}

void chunk_writer_deinit(struct chunk_writer *chunks)
{
	vec_each(copy, &chunks->copies)
		buffer_deinit(&copy->chunk);
	vec_deinit(&chunks->copies);
	ZSTD_freeCCtx(chunks->zstd);
}

static struct error *compress(ZSTD_CCtx *zstd, const struct buffer *pieces, size_t count,
			      struct buffer *chunk)
{
	struct chunk_header header = { .version = FORMAT_VERSION };
	size_t raw_size = 0;

	for (size_t i = 0; i < count; i++) {
		TRY_ALLOC(!pieces[i].failed);
		raw_size += pieces[i].len;
	}

	size_t bound = ZSTD_compressBound(raw_size) + 32 * count;

	if (bound > CHUNK_MAX_BYTES)
		return error_new("a chunk of %zu bytes is too large for the format", raw_size);
	TRY_ALLOC(buffer_room(chunk, sizeof(header) + bound));

	ZSTD_outBuffer out = { chunk->data + sizeof(header), bound, 0 };

	ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
	ZSTD_CCtx_setPledgedSrcSize(zstd, raw_size);
	for (size_t i = 0; i < count; i++) {
		ZSTD_inBuffer in = { pieces[i].data, pieces[i].len, 0 };
		ZSTD_EndDirective mode = i + 1 == count			  ? ZSTD_e_end
					 : in.size >= OWN_BLOCK_MIN_BYTES ? ZSTD_e_flush
									  : ZSTD_e_continue;
		size_t left;

		do {
			left = ZSTD_compressStream2(zstd, &out, &in, mode);
			if (ZSTD_isError(left))
				return error_new("cannot compress: %s", ZSTD_getErrorName(left));
		} while (in.pos < in.size || (mode != ZSTD_e_continue && left));
	}

	memcpy(header.magic, CHUNK_MAGIC, CHUNK_MAGIC_BYTES);
	header.raw_size = (uint32_t)raw_size;
	header.stored_size = (uint32_t)out.pos;
	header.payload_hash = chunk_payload_hash(out.dst, out.pos);
	memcpy(chunk->data, &header, sizeof(header));
	chunk->len = sizeof(header) + out.pos;
	return NULL;
}

static struct error *append(struct chunk_writer *chunks, enum chunk_kind kind, struct buffer *chunk)
{
	struct chunk_header *header = (struct chunk_header *)chunk->data;

	header->kind = (uint16_t)kind;
	header->recording_id = chunks->recording_id;
	header->part = chunks->part;
	header->sequence = chunks->sequence++;
	header->header_hash = chunk_header_hash(header);
	TRY(write_all(chunks->fd, chunk->data, chunk->len));
	chunks->written += chunk->len;
	return NULL;
}

static struct error *append_copies(struct chunk_writer *chunks, uint64_t due)
{
	struct pending_copy *copies = chunks->copies.data;
	size_t done = 0;

	for (; done < chunks->copies.len && copies[done].due <= due; done++) {
		TRY(append(chunks, CHUNK_COPY, &copies[done].chunk));
		buffer_deinit(&copies[done].chunk);
	}
	chunks->copies.len -= done;
	if (done)
		memmove(copies, copies + done, chunks->copies.len * sizeof(*copies));
	return NULL;
}

struct error *chunk_write(struct chunk_writer *chunks, enum chunk_kind kind,
			  const struct buffer *pieces, size_t count)
{
	AUTO_BUFFER struct buffer chunk = { 0 };

	TRY(compress(chunks->zstd, pieces, count, &chunk));
	TRY(append_copies(chunks, kind == CHUNK_END ? UINT64_MAX : chunks->written));
	TRY(append(chunks, kind, &chunk));
	if (kind == CHUNK_DEFINITIONS) {
		struct pending_copy copy = { chunk, chunks->written + COPY_DISTANCE };

		TRY_ALLOC(vec_push(&chunks->copies, copy));
		chunk = (struct buffer){ 0 };
	}
	return NULL;
}
