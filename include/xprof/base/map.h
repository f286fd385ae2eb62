/*
 * A hash map from a 64-bit key to a non-zero 64-bit value. All zeroes is an empty one. Hashes are
 * seeded anew in each process, so input cannot be built to collide and map_each has no set order.
 */
#pragma once

#include <xprof/base/base.h>

struct map_entry {
	uint64_t key;
	uint64_t value; /* 0: the slot is free */
};

struct map {
	struct map_entry *slots;
	size_t mask;
	size_t len;
};

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15) /* its fraction, which spreads keys evenly */

extern uint64_t hash_seed;

static inline uint64_t hash_u64(uint64_t key)
{
	__uint128_t product = (__uint128_t)(key ^ hash_seed) * GOLDEN_RATIO;

	return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline uint64_t pair_key(uint32_t high, uint32_t low)
{
	return high * (UINT64_C(1) << 32) | low;
}

/* 0 if the key is absent. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
	if (!map->slots)
		return 0;
	for (size_t i = hash_u64(key);; i++) {
		const struct map_entry *slot = &map->slots[i & map->mask];

		if (!slot->value || slot->key == key)
			return slot->value;
	}
}

/* Always inline, or gcc takes it for a function without effect, and drops the call. */
__attribute__((always_inline)) static inline void map_prefetch(const struct map *map, uint64_t key)
{
	size_t i = hash_u64(key);

	if (!map->slots)
		return;
	__builtin_prefetch(&map->slots[i & map->mask]);
	__builtin_prefetch(&map->slots[(i + 3) & map->mask]);
}

/* Adds or replaces. False if memory ran out. */
MUST_CHECK bool map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_deinit(struct map *map);

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
	return (void *)(uintptr_t)map_get(map, key);
}

MUST_CHECK static inline bool map_put_pointer(struct map *map, uint64_t key, const void *pointer)
{
	return map_put(map, key, (uintptr_t)pointer);
}

/* The first used slot after the given one (NULL: from the start), or NULL. */
const struct map_entry *map_next(const struct map *map, const struct map_entry *after);

/* The map must not change during the loop. */
/* NOLINTBEGIN(bugprone-macro-parentheses): entry is a declared name */
#define map_each(entry, map) \
	for (const struct map_entry *entry = NULL; (entry = map_next(map, entry));)
/* NOLINTEND(bugprone-macro-parentheses) */
