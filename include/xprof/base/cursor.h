/*
 * The one way to parse untrusted bytes. A read past the end yields zeroes and sets failed, which
 * stays set: a parser reads a whole structure and checks once. Integers are little-endian.
 */
#pragma once

#include <string.h>

#include <xprof/base/base.h>

struct cursor {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ bytes, size, false };
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->left = 0;
	cursor->failed = true;
}

/* The next size bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	if (size > cursor->left || !start) {
		if (size)
			cursor_fail(cursor);
		return NULL;
	}
	cursor->at += size;
	cursor->left -= size;
	return start;
}

/* A cursor over the next size bytes. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor_take(cursor, size);

	return (struct cursor){ start, start ? size : 0, cursor->failed };
}

static inline void cursor_read(struct cursor *cursor, size_t size, void *out)
{
	const uint8_t *start = cursor_take(cursor, size);

	if (start)
		memcpy(out, start, size);
	else
		memset(out, 0, size);
}

#define DEFINE_CURSOR_READ(bits)                                           \
	static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) \
	{                                                                  \
		uint##bits##_t value;                                      \
		cursor_read(cursor, sizeof(value), &value);                \
		return value;                                              \
	}
DEFINE_CURSOR_READ(8)
DEFINE_CURSOR_READ(16)
DEFINE_CURSOR_READ(32)
DEFINE_CURSOR_READ(64)

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
	uint64_t value = 0;
	uint32_t word = UINT32_MAX;

	/* Up to four bytes are taken without a branch on their number, which nothing predicts. */
	if (cursor->left >= sizeof(word))
		memcpy(&word, cursor->at, sizeof(word));

	uint32_t ends = ~word & 0x80808080;

	if (ends) {
		size_t size = (size_t)__builtin_ctz(ends) / 8 + 1;

		cursor->at += size;
		cursor->left -= size;
		word &= ends ^ (ends - 1);
		return (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) |
		       (word >> 3 & 0xfe00000);
	}
	for (unsigned int shift = 0; cursor->left && shift < 64; shift += 7) {
		uint8_t byte = *cursor->at++;

		cursor->left--;
		if (shift == 63 && byte > 1)
			break;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

/* A varint that must not exceed limit. */
static inline uint32_t cursor_bounded(struct cursor *cursor, uint32_t limit)
{
	uint64_t value = cursor_varint(cursor);

	if (value <= limit)
		return (uint32_t)value;
	cursor_fail(cursor);
	return 0;
}

/* A NUL-terminated string; "" if it has no end. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;

	if (!end) {
		cursor_fail(cursor);
		return "";
	}

	const char *string = (const char *)cursor->at;

	cursor_take(cursor, (size_t)(end - cursor->at) + 1);
	return string;
}
