/* Allocates from blocks that are all freed together. */
#include <xprof/base/arena.h>

#include <string.h>

struct arena_block {
	struct arena_block *older;
	size_t size;
	uint8_t bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (!arena->block || size > arena->block->size - arena->used) {
		size_t block_size = MAX(size, MIN(arena->total + 512, (size_t)256 << 10));
		struct arena_block *block = malloc(sizeof(*block) + block_size);

		if (!block)
			return NULL;
		block->older = arena->block;
		block->size = block_size;
		arena->block = block;
		arena->used = 0;
	}
	arena->used += size;
	arena->total += size;
	return arena->block->bytes + arena->used - size;
}

char *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
	char *copy = arena_alloc(arena, size + 1);

	if (!copy)
		return NULL;
	if (size)
		memcpy(copy, bytes, size);
	copy[size] = '\0';
	return copy;
}

void arena_deinit(struct arena *arena)
{
	while (arena->block) {
		struct arena_block *older = arena->block->older;

		free(arena->block);
		arena->block = older;
	}
	*arena = (struct arena){ 0 };
}
