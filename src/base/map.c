/* A hash map of integers, by open addressing with linear probing. */
#include <xprof/base/map.h>

#include <sys/auxv.h>
#include <xxhash.h>

#define AT_RANDOM_BYTES 16
#define FEWEST_SLOTS 16
#define SPARSE 16 /* slots for each entry, at which a map is made smaller */

uint64_t hash_seed;

__attribute__((constructor)) static void seed_hashes(void)
{
	/* Hashed, not copied: glibc makes the stack canary from these same bytes. */
	hash_seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), AT_RANDOM_BYTES);
}

static struct map_entry *probe(const struct map *map, uint64_t key)
{
	for (size_t i = hash_u64(key);; i++) {
		struct map_entry *slot = &map->slots[i & map->mask];

		if (!slot->value || slot->key == key)
			return slot;
	}
}

static bool resize(struct map *map, size_t count)
{
	struct map resized = { calloc(count, sizeof(*resized.slots)), count - 1, map->len };

	if (!resized.slots)
		return false;
	map_each(entry, map)
		*probe(&resized, entry->key) = *entry;
	free(map->slots);
	*map = resized;
	return true;
}

bool map_put(struct map *map, uint64_t key, uint64_t value)
{
	if ((!map->slots || map->len >= map->mask - map->mask / 4) &&
	    !resize(map, MAX(2 * (map->mask + 1), FEWEST_SLOTS)))
		return false;

	struct map_entry *slot = probe(map, key);

	map->len += !slot->value;
	*slot = (struct map_entry){ key, value };
	return true;
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_get(map, key))
		return;

	size_t hole = (size_t)(probe(map, key) - map->slots);

	/* Pull back each later entry whose search would otherwise stop at the hole. */
	for (size_t i = (hole + 1) & map->mask; map->slots[i].value; i = (i + 1) & map->mask) {
		size_t displacement = (i - hash_u64(map->slots[i].key)) & map->mask;

		if (displacement >= ((i - hole) & map->mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = 0;
	map->len--;
	if (map->mask > FEWEST_SLOTS * SPARSE && map->len < map->mask / SPARSE)
		resize(map, (map->mask + 1) / 4);
}

const struct map_entry *map_next(const struct map *map, const struct map_entry *after)
{
	if (!map->slots)
		return NULL;
	for (size_t i = after ? (size_t)(after - map->slots) + 1 : 0; i <= map->mask; i++)
		if (map->slots[i].value)
			return &map->slots[i];
	return NULL;
}

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}
