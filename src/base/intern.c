/* The hash table behind struct intern, which gives equal keys one id. */
#include <xprof/base/intern.h>

#include <string.h>
#include <xxhash.h>

#include <xprof/base/map.h>

static uint32_t hash_bytes(const void *bytes, size_t size)
{
	return (uint32_t)XXH3_64bits_withSeed(bytes, size, hash_seed);
}

static uint32_t *probe(const struct intern *table, const void *bytes, size_t size, uint32_t hash)
{
	for (size_t i = hash;; i++) {
		uint32_t *slot = &table->slots[i & table->mask];

		if (!*slot)
			return slot;

		const struct intern_key *key = &table->keys.data[*slot - 1];

		if (key->hash == hash && key->size == size &&
		    (!size || memcmp(key->bytes, bytes, size) == 0))
			return slot;
	}
}

static bool grow(struct intern *table)
{
	size_t count = table->slots ? 2 * (table->mask + 1) : 32;
	uint32_t *slots = calloc(count, sizeof(*slots));

	if (!slots)
		return false;
	free(table->slots);
	table->slots = slots;
	table->mask = count - 1;
	for (size_t index = 0; index < table->keys.len; index++) {
		size_t i = table->keys.data[index].hash;

		while (slots[i & table->mask])
			i++;
		slots[i & table->mask] = (uint32_t)index + 1;
	}
	return true;
}

uint32_t intern_add(struct intern *table, const void *bytes, size_t size)
{
	if (size > UINT32_MAX || table->keys.len >= INT32_MAX)
		return 0;
	if ((!table->slots || table->keys.len >= table->mask / 2) && !grow(table))
		return 0;

	uint32_t hash = hash_bytes(bytes, size);
	uint32_t *slot = probe(table, bytes, size, hash);

	if (*slot)
		return *slot;

	struct intern_key key = { arena_copy(&table->arena, bytes, size), (uint32_t)size, hash };

	if (!key.bytes || !vec_push(&table->keys, key))
		return 0;
	return *slot = (uint32_t)table->keys.len;
}

uint32_t intern_add_string(struct intern *table, const char *string)
{
	return intern_add(table, string, strlen(string));
}

uint32_t intern_find(const struct intern *table, const void *bytes, size_t size)
{
	return table->slots ? *probe(table, bytes, size, hash_bytes(bytes, size)) : 0;
}

void intern_deinit(struct intern *table)
{
	vec_deinit(&table->keys);
	free(table->slots);
	arena_deinit(&table->arena);
	*table = (struct intern){ 0 };
}
