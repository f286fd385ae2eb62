/* A kallsyms table, as each release of Linux lays it out. */
#pragma once

#include <stdio.h>
#include <string.h>

#include <xprof/base/buffer.h>

#define FAKE_TEXT UINT64_C(0xffffffffb5000000)
#define SYMBOLS 1501U
#define TABLE_AT (FAKE_TEXT + 0x20000)
#define LONG_NAME 700

enum release {
	LINUX_3_10, /* and CentOS 7 */
	LINUX_4_18, /* and RHEL 8 */
	LINUX_5_10,
	LINUX_6_2,
	LINUX_6_4,
	LINUX_6_15,
	LINUX_7_0
};

static inline void symbol_name(uint32_t index, char *name, size_t size)
{
	if (index == 1 || index == SYMBOLS - 1)
		snprintf(name, size, "T_%ctext", index == 1 ? 's' : 'e');
	else
		snprintf(name, size, "tf%0*u", index == LONG_NAME ? 300 : 1, index);
}

/* The first is a per-CPU variable, where those have addresses of their own. */
static inline uint64_t symbol_address(enum release release, uint32_t index)
{
	return !index && release < LINUX_6_15 ? 0x40 : FAKE_TEXT + 16 * (uint64_t)index;
}

static inline void put(struct buffer *out, uint64_t value, size_t size)
{
	buffer_append(out, &value, size);
}

static inline void align(struct buffer *out, enum release release)
{
	while (out->len % (release == LINUX_7_0 ? 4 : 8))
		put(out, 0, 1);
}

static inline void put_addresses(struct buffer *out, enum release release)
{
	for (uint32_t i = 0; i < SYMBOLS; i++) {
		uint64_t address = symbol_address(release, i);

		put(out,
		    release == LINUX_3_10   ? address
		    : release == LINUX_7_0  ? address - (TABLE_AT + out->len)
		    : release == LINUX_6_15 ? address - FAKE_TEXT
		    : i			    ? FAKE_TEXT - 1 - address
					    : address,
		    release == LINUX_3_10 ? 8 : 4);
	}
	align(out, release);
	if (release != LINUX_3_10 && release != LINUX_7_0)
		put(out, FAKE_TEXT, 8);
}

/* Token 1 is "tf", and each printable character is its own. */
static inline void put_names(struct buffer *out, enum release release)
{
	AUTO_BUFFER struct buffer markers = { 0 };
	size_t start = out->len;
	char name[400];

	for (uint32_t i = 0; i < SYMBOLS; i++) {
		symbol_name(i, name, sizeof(name));

		char *tokens = name + (name[0] == 't');

		if (name[0] == 't')
			*tokens = 1;
		if (i % 256 == 0)
			put(&markers, out->len - start, release < LINUX_5_10 ? 8 : 4);
		buffer_varint(out, strlen(tokens));
		buffer_append(out, tokens, strlen(tokens));
	}
	align(out, release);
	buffer_append(out, markers.data, markers.len);
	align(out, release);
}

static inline void build_table(struct buffer *out, enum release release)
{
	uint16_t index[256];

	if (release < LINUX_6_4)
		put_addresses(out, release);
	put(out, SYMBOLS, 4);
	align(out, release);
	put_names(out, release);
	for (uint32_t i = 0; release == LINUX_6_2 && i < SYMBOLS; i++)
		put(out, __builtin_bswap32(i) >> 8, 3);
	align(out, release);

	size_t start = out->len;

	for (uint32_t i = 0; i < 256; i++) {
		index[i] = (uint16_t)(out->len - start);
		if (i > ' ' && i < 127)
			put(out, i, 2);
		else
			buffer_append(out, "tf", 3);
	}
	align(out, release);
	buffer_append(out, index, sizeof(index));
	if (release >= LINUX_6_4)
		put_addresses(out, release);
}
