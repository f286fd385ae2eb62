/*
 * A growable run of bytes. All zeroes is an empty one. If memory runs out, failed is set and stays
 * set: build the whole output, then check once.
 */
#pragma once

#include <xprof/base/vec.h>

struct buffer {
	uint8_t *data;
	size_t len;
	size_t cap;
	bool failed;
};

/* Room for size more bytes, without counting them in len; NULL on failure. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t size)
{
	if (!vec_reserve(buffer, buffer->len + MAX(size, 1))) {
		buffer->failed = true;
		return NULL;
	}
	return buffer->data + buffer->len;
}

/* Unsigned LEB128. */
static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
	uint8_t *at = buffer_room(buffer, 10);

	if (!at)
		return;
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	buffer->len = (size_t)(at - buffer->data);
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
PRINTF(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The contents with a NUL after them; "" on failure. */
const char *buffer_string(struct buffer *buffer);

void buffer_deinit(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_deinit)
