/* Reads the code at which a guest's kernel was stopped, to see where its caller is. */
#include "leaves_aarch64.h"

#define MAX_CACHED_PAGES 1024
#define MAX_FETCHES 8 /* for one address */

struct code_reader {
	struct guest_memory *memory;
	struct code_cache *cache;
	size_t fetches;
	bool failed;
};

void code_cache_deinit(struct code_cache *cache)
{
	map_deinit(&cache->places);
	vec_deinit(&cache->pages);
	*cache = (struct code_cache){ 0 };
}

/* A kernel may lie at low addresses, which guest_memory_read does not take. */
static bool fetch_page(struct code_reader *reader, uint64_t page)
{
	struct guest_memory *memory = reader->memory;
	struct code_cache *cache = reader->cache;

	if (reader->fetches++ >= MAX_FETCHES || !guest_memory_can_afford(memory, NEED_KERNEL))
		return false;
	if (cache->pages.len == MAX_CACHED_PAGES)
		code_cache_deinit(cache);
	guest_memory_begin_work(memory);

	AUTO_ERROR struct error *error = memory->fetch(memory, page, 1);

	guest_memory_end_work(memory);
	if (error || !memory->window->present[0] ||
	    !vec_reserve(&cache->pages, cache->pages.len + 1) ||
	    !map_put(&cache->places, page, cache->pages.len + 1))
		return false;
	memcpy(&cache->pages.data[cache->pages.len++], memory->window->pages[0], XEN_PAGE_BYTES);
	return true;
}

static bool read_instruction(void *context, uint64_t address, uint32_t *instruction)
{
	struct code_reader *reader = context;
	const struct code_cache *cache = reader->cache;
	const uint64_t page = address & -XEN_PAGE_BYTES;

	if (address % sizeof(*instruction) ||
	    (!map_get(&cache->places, page) && !fetch_page(reader, page))) {
		reader->failed = true;
		return false;
	}
	*instruction = cache->pages.data[map_get(&cache->places, page) - 1]
			       .instructions[(address - page) / sizeof(*instruction)];
	return true;
}

enum cut_reason guest_caller_place(struct guest_memory *memory, struct code_cache *cache,
				   uint64_t address, enum caller_place *place)
{
	CLEANUP(code_cache_deinit) struct code_cache for_now = { 0 };
	struct code_reader reader = { .memory = memory, .cache = cache ?: &for_now };

	*place = aarch64_caller_place(read_instruction, &reader, address);
	if (*place != CALLER_UNKNOWN)
		return CUT_NONE;
	return reader.failed ? CUT_GUEST_MEMORY : CUT_FRAME_POINTER;
}
