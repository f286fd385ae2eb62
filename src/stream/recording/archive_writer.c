/* Appends files to recordings, which makes an archive. */
#include <xprof/stream/archive_file.h>

#include <xprof/base/io.h>

#include "archive_format.h"
#include "chunk_writer.h"

#define PIECE_BYTES (4U << 20)
#define ZSTD_LEVEL 3

struct archive_writer {
	struct chunk_writer chunks;
	uint32_t files;
	uint8_t piece[PIECE_BYTES];
};

struct error *archive_writer_create(int fd, struct chunk_position after,
				    struct archive_writer **out)
{
	CLEANUP(archive_writer_destroyp) struct archive_writer *writer = calloc(1, sizeof(*writer));

	TRY_ALLOC(writer);
	TRY(chunk_writer_init(&writer->chunks, fd));
	writer->chunks.recording_id = after.recording_id;
	writer->chunks.part = after.part;
	writer->chunks.sequence = after.sequence;
	ZSTD_CCtx_setParameter(writer->chunks.zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	*out = TAKE(writer);
	return NULL;
}

void archive_writer_destroy(struct archive_writer *writer)
{
	if (writer)
		chunk_writer_deinit(&writer->chunks);
	free(writer);
}

static struct error *read_piece(struct archive_writer *writer, int fd, uint64_t at, size_t size)
{
	size_t got;

	TRY(read_at(fd, at, writer->piece, size, &got));
	return got == size ? NULL : error_new("it shrank while it was read; try again");
}

static void put_bytes(struct buffer *out, const void *bytes, size_t size)
{
	buffer_varint(out, size);
	buffer_append(out, bytes, size);
}

static struct error *write_record(struct archive_writer *writer, enum chunk_kind kind,
				  uint64_t type, const struct buffer *body)
{
	AUTO_BUFFER struct buffer record = { 0 };

	TRY_ALLOC(!body->failed);
	buffer_varint(&record, type);
	put_bytes(&record, body->data, body->len);
	return chunk_write(&writer->chunks, kind, &record, 1);
}

/*
 * zstd stores what it cannot shrink as it is, and a reader that steps over damage would take a
 * recording inside a file for the archive's own. So a chunk ends in the middle of each magic.
 */
static size_t safe_size(const uint8_t *bytes, size_t size)
{
	const uint8_t *magic = memmem(bytes, size, CHUNK_MAGIC, CHUNK_MAGIC_BYTES);

	return magic ? (size_t)(magic - bytes) + CHUNK_MAGIC_BYTES / 2 : size;
}

static struct error *write_contents(struct archive_writer *writer, const uint8_t *bytes,
				    size_t size)
{
	AUTO_BUFFER struct buffer body = { 0 };

	for (size_t at = 0, step; at < size; at += step) {
		step = safe_size(bytes + at, size - at);
		body.len = 0;
		put_bytes(&body, bytes + at, step);
		TRY(write_record(writer, CHUNK_CONTENTS, RECORD_CONTENTS, &body));
	}
	return NULL;
}

struct error *archive_add_file(struct archive_writer *writer, const struct archived_file *file,
			       int fd, const void *bytes)
{
	AUTO_BUFFER struct buffer body = { 0 };

	if (file->size > ARCHIVED_MAX_BYTES || ++writer->files > MAX_ARCHIVED_FILES)
		return error_new("an archive holds up to %u files of up to 4 GiB; leave some "
				 "images out with the filters",
				 MAX_ARCHIVED_FILES);
	buffer_varint(&body, file->roles);
	put_bytes(&body, file->build_id.bytes, file->build_id.size);
	put_bytes(&body, file->path, strnlen(file->path, STRING_MAX_BYTES));
	buffer_varint(&body, file->size);
	buffer_varint(&body, file->modified);
	TRY(write_record(writer, CHUNK_FILE, RECORD_FILE, &body));
	for (uint64_t at = 0; at < file->size; at += PIECE_BYTES) {
		size_t size = MIN(file->size - at, PIECE_BYTES);

		if (fd >= 0)
			TRY(read_piece(writer, fd, at, size));
		TRY(write_contents(writer, fd >= 0 ? writer->piece : (const uint8_t *)bytes + at,
				   size));
	}
	return NULL;
}
