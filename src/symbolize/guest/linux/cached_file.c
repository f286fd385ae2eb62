/* Keeps the pages of a guest's file that were read, and remembers its holes for a while. */
#include "cached_file.h"

#include <string.h>

#define FIRST_RETRY_INTERVAL (100 * NS_PER_MS)
#define MAX_DOUBLINGS 7
#define MAX_HOLES_TRIED 8
#define READS_PER_CHECK 256

struct resident_page {
	uint64_t index;
	struct stored_page *page; /* NULL for a hole */
	uint64_t retry_at;
	uint32_t misses;
	bool was_missed; /* by a read */
};

void cached_file_deinit(struct cached_file *file)
{
	vec_each(known, &file->pages)
		file_store_release_page(file->source->memory->store, known->page);
	vec_deinit(&file->pages);
	map_deinit(&file->places);
	file->source->bytes -= file->bytes;
}

static struct resident_page *known_page(const struct cached_file *file, uint64_t index)
{
	const uint64_t place = map_get(&file->places, index);

	return place ? &file->pages.data[place - 1] : NULL;
}

static bool has_page(const struct cached_file *file, uint64_t index)
{
	return file->inode.size && index <= (file->inode.size - 1) / XEN_PAGE_BYTES;
}

static bool is_due(const struct cached_file *file, uint64_t index)
{
	const struct resident_page *known = known_page(file, index);

	return !known || (!known->page && monotonic_ns() >= known->retry_at);
}

void cached_file_charge(struct cached_file *file, size_t bytes)
{
	file->bytes += bytes;
	file->source->bytes += bytes;
}

/* bytes is NULL for a hole. */
static void keep(struct cached_file *file, uint64_t index, uint8_t *bytes)
{
	const uint64_t in_file = file->inode.size - index * XEN_PAGE_BYTES;

	if (!map_get(&file->places, index)) {
		if (!vec_push(&file->pages, (struct resident_page){ .index = index }) ||
		    !map_put(&file->places, index, file->pages.len))
			return;
		cached_file_charge(file,
				   sizeof(struct resident_page) + 2 * sizeof(struct map_entry));
	}

	struct resident_page *known = &file->pages.data[map_get(&file->places, index) - 1];

	if (bytes && in_file < XEN_PAGE_BYTES)
		memset(bytes + in_file, 0, XEN_PAGE_BYTES - in_file);
	known->page = bytes ? file_store_add_page(file->source->memory->store, bytes) : NULL;
	if (known->page)
		cached_file_charge(file, sizeof(*known->page));
	file->has_gained |= known->page && known->was_missed;
	known->retry_at = monotonic_ns() + (FIRST_RETRY_INTERVAL << known->misses);
	known->misses += known->misses < MAX_DOUBLINGS;
}

/* With all that are due in its batch, as that costs little more. */
static void fetch(struct cached_file *file, uint64_t index)
{
	const uint64_t first = index - index % PAGE_CACHE_BATCH;
	struct file_source *source = file->source;
	AUTO_FREE uint8_t(*pages)[XEN_PAGE_BYTES] = NULL;
	uint32_t wanted = 0;

	if (source->bytes >= MAX_GUEST_FILE_BYTES ||
	    !guest_memory_can_afford(source->memory, NEED_PROGRAM) ||
	    !(pages = malloc(PAGE_CACHE_BATCH * sizeof(*pages)))) {
		file->has_gained = true;
		return;
	}
	for (uint32_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (has_page(file, first + i) && is_due(file, first + i))
			wanted |= 1U << i;

	uint32_t found = page_cache_read(&source->cache, &file->inode, first, wanted, pages);

	if (found && !guest_inode_is_unchanged(source->memory, source->layout, &file->inode))
		found = 0;
	for (uint32_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (wanted >> i & 1)
			keep(file, first + i, found >> i & 1 ? pages[i] : NULL);
}

struct stored_page *cached_file_page(struct cached_file *file, uint64_t index)
{
	if (has_page(file, index) && is_due(file, index))
		fetch(file, index);

	struct resident_page *known = known_page(file, index);

	if (!known)
		return NULL;
	known->was_missed |= !known->page;
	return known->page;
}

bool cached_file_has_gained(struct cached_file *file)
{
	size_t tried = 0;

	for (size_t i = 0; i < file->pages.len && tried < MAX_HOLES_TRIED; i++) {
		const struct resident_page *known = &file->pages.data[i];

		if (known->was_missed && is_due(file, known->index)) {
			fetch(file, known->index);
			tried++;
		}
	}

	const bool has_gained = file->has_gained;

	file->has_gained = false;
	return has_gained;
}

/* A table may be built to keep its parser busy with pages that are here already. */
static bool may_read(struct file_source *source)
{
	if (source->is_overdrawn || ++source->reads % READS_PER_CHECK == 0)
		source->is_overdrawn = !guest_memory_can_afford(source->memory, NEED_KERNEL);
	return !source->is_overdrawn;
}

bool cached_file_read(struct cached_file *file, uint64_t offset, void *to, size_t size)
{
	if (offset > file->inode.size || size > file->inode.size - offset)
		return false;
	if (!may_read(file->source)) {
		file->has_gained = true;
		return false;
	}
	for (size_t done = 0; done < size;) {
		const size_t within = (offset + done) % XEN_PAGE_BYTES;
		const size_t step = MIN(size - done, XEN_PAGE_BYTES - within);
		const struct stored_page *page =
			cached_file_page(file, (offset + done) / XEN_PAGE_BYTES);

		if (!page)
			return false;
		memcpy((uint8_t *)to + done, page->bytes + within, step);
		done += step;
	}
	return true;
}

static bool read_for_parser(void *file, uint64_t offset, void *to, size_t size)
{
	return cached_file_read(file, offset, to, size);
}

struct file_reader cached_file_reader(struct cached_file *file)
{
	return (struct file_reader){ read_for_parser, file, file->inode.size };
}
