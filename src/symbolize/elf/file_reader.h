/* The bytes of a file that may have holes, as one in a guest's page cache has. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/cursor.h>

/* A hole begins and ends at a multiple of this, so a read that looks ahead stops there. */
#define FILE_PAGE_BYTES 4096

struct file_reader {
	/* False unless all of those bytes are there. It is never asked for any beyond size. */
	bool (*read)(void *context, uint64_t offset, void *to, size_t size);
	void *context;
	uint64_t size;
};

/* The bytes must outlive it. */
struct file_reader file_reader_over(const void *bytes, size_t size);

bool file_reader_read(const struct file_reader *reader, uint64_t offset, void *to, size_t size);

/* Reads into room, and gives a cursor over that: a failed one, if any byte is missing. */
struct cursor file_reader_cursor(const struct file_reader *reader, uint64_t offset, void *room,
				 size_t size);

/* Replaces the contents of text by the string there. False unless it ends before the offset end. */
bool file_reader_string(const struct file_reader *reader, uint64_t offset, uint64_t end,
			struct buffer *text);

/* For data whose length shows only as it is read. Set reader and offset, and zero the rest. */
struct file_stream {
	const struct file_reader *reader;
	uint64_t offset; /* of what follows the block */
	uint8_t block[128];
	size_t used, filled;
	bool failed; /* as a cursor's */
};

uint8_t file_stream_u8(struct file_stream *stream);

/* Unsigned LEB128, of 32 bits at most. */
uint32_t file_stream_varint(struct file_stream *stream);

static inline uint64_t cursor_word(struct cursor *cursor, uint32_t word_size)
{
	return word_size == sizeof(uint32_t) ? cursor_u32(cursor) : cursor_u64(cursor);
}
