/*
 * Gives each distinct run of bytes an id, counting from 1 in order of first sight. Keys are
 * compared whole, never by hash alone. All zeroes is an empty table.
 */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/base/vec.h>

struct intern_key {
	const char *bytes; /* NUL-terminated, eight-byte aligned, valid until deinit */
	uint32_t size;
	uint32_t hash;
};

struct intern {
	VEC(struct intern_key) keys; /* id - 1 is the index */
	uint32_t *slots;
	size_t mask;
	struct arena arena;
};

/* 0 if memory ran out. The key is new if the id exceeds the earlier keys.len. */
MUST_CHECK uint32_t intern_add(struct intern *table, const void *bytes, size_t size);
MUST_CHECK uint32_t intern_add_string(struct intern *table, const char *string);

/* 0 if the key is absent. */
uint32_t intern_find(const struct intern *table, const void *bytes, size_t size);

static inline const void *intern_get(const struct intern *table, uint32_t id)
{
	return table->keys.data[id - 1].bytes;
}

void intern_deinit(struct intern *table);
