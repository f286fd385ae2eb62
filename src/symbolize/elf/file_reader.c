/* Bounded reads, strings and streams, in a file that may have holes. */
#include "file_reader.h"

#define STRING_MAX_BYTES (32U << 10)

static bool read_memory(void *bytes, uint64_t offset, void *to, size_t size)
{
	memcpy(to, (const uint8_t *)bytes + offset, size);
	return true;
}

struct file_reader file_reader_over(const void *bytes, size_t size)
{
	return (struct file_reader){ read_memory, (void *)(uintptr_t)bytes, size };
}

bool file_reader_read(const struct file_reader *reader, uint64_t offset, void *to, size_t size)
{
	return offset <= reader->size && size <= reader->size - offset &&
	       (!size || reader->read(reader->context, offset, to, size));
}

struct cursor file_reader_cursor(const struct file_reader *reader, uint64_t offset, void *room,
				 size_t size)
{
	struct cursor cursor = cursor_over(room, size);

	if (!file_reader_read(reader, offset, room, size))
		cursor_fail(&cursor);
	return cursor;
}

static bool refill(struct file_stream *stream)
{
	const uint64_t size = stream->reader->size;
	const size_t in_page = FILE_PAGE_BYTES - stream->offset % FILE_PAGE_BYTES;
	const uint64_t left = size - MIN(size, stream->offset);
	const size_t wanted = MIN(MIN(sizeof(stream->block), in_page), left);

	stream->failed = stream->failed || !wanted ||
			 !file_reader_read(stream->reader, stream->offset, stream->block, wanted);
	stream->used = 0;
	stream->filled = stream->failed ? 0 : wanted;
	stream->offset += stream->filled;
	return !stream->failed;
}

uint8_t file_stream_u8(struct file_stream *stream)
{
	return stream->used < stream->filled || refill(stream) ? stream->block[stream->used++] : 0;
}

uint32_t file_stream_varint(struct file_stream *stream)
{
	uint32_t value = 0;

	for (unsigned int shift = 0; shift < 32; shift += 7) {
		const uint8_t byte = file_stream_u8(stream);

		value |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	stream->failed = true;
	return 0;
}

bool file_reader_string(const struct file_reader *reader, uint64_t offset, uint64_t end,
			struct buffer *text)
{
	struct file_stream stream = { .reader = reader, .offset = offset };

	text->len = 0;
	while (offset < end && text->len < MIN(end - offset, STRING_MAX_BYTES) && refill(&stream)) {
		const size_t length = strnlen((const char *)stream.block, stream.filled);

		buffer_append(text, stream.block, length);
		if (text->failed || length < stream.filled)
			return !text->failed && text->len < end - offset;
	}
	return false;
}
