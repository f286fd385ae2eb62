/* Finds a file's pages in a guest's page cache, while the guest may be evicting them. */
#include "page_cache.h"

#define XARRAY_SLOT_BITS 6
#define XARRAY_SLOTS (UINT64_C(1) << XARRAY_SLOT_BITS)
#define XARRAY_MAX_DEPTH 11
/* The low bits of an entry tell a folio from a node, and from the trace of an evicted page. */
#define XARRAY_TAG(entry) ((entry)&3)
#define XARRAY_INTERNAL 2
/* As many as one page table maps. */
#define MAX_FOLIO_PAGES (XEN_PAGE_BYTES / sizeof(uint64_t))

void guest_inode_read(struct guest_memory *memory, const struct mapping_layout *at,
		      uint64_t address, uint64_t contents, struct guest_inode *inode)
{
	*inode = (struct guest_inode){
		.address = address,
		.contents = contents,
		.number = guest_memory_u64(memory, address + at->inode_number),
		.generation = guest_memory_u32(memory, address + at->inode_generation),
		.size = guest_memory_u64(memory, address + at->inode_size),
		.modified = guest_memory_u64(memory, address + at->inode_seconds) * NS_PER_S +
			    guest_memory_u32(memory, address + at->inode_nanoseconds),
	};
}

bool guest_inode_is_unchanged(struct guest_memory *memory, const struct mapping_layout *at,
			      const struct guest_inode *inode)
{
	struct guest_inode now;

	guest_memory_forget(memory);
	guest_inode_read(memory, at, inode->address, inode->contents, &now);
	return guest_inode_is_same(&now, inode) && now.size == inode->size &&
	       now.modified == inode->modified;
}

static bool is_node(uint64_t entry)
{
	return XARRAY_TAG(entry) == XARRAY_INTERNAL && is_upper_half(entry);
}

/* A large folio is in the first of its slots, and each of the others has the number of that one. */
static uint64_t read_slot(struct guest_memory *memory, uint64_t slots, uint64_t slot)
{
	const uint64_t entry = guest_memory_u64(memory, slots + slot * sizeof(entry));

	if (XARRAY_TAG(entry) != XARRAY_INTERNAL || entry >> 2 >= slot)
		return entry;
	return guest_memory_u64(memory, slots + (entry >> 2) * sizeof(entry));
}

/* The address of the folio that holds that page, or 0. */
static uint64_t find_folio(struct guest_memory *memory, const struct mapping_layout *at,
			   uint64_t contents, uint64_t index)
{
	uint64_t entry = guest_memory_u64(memory, contents + at->cached_pages);

	if (!is_node(entry) && index)
		return 0;
	for (int depth = 0; is_node(entry) && depth < XARRAY_MAX_DEPTH; depth++) {
		const uint64_t node = entry - XARRAY_INTERNAL;
		uint8_t shift;

		if (!guest_memory_read(memory, node + at->cache_shift, &shift, sizeof(shift)) ||
		    shift >= 64 || (!depth && index >> shift >= XARRAY_SLOTS))
			return 0;
		entry = read_slot(memory, node + at->cache_slots, (index >> shift) % XARRAY_SLOTS);
	}
	return XARRAY_TAG(entry) ? 0 : entry;
}

struct page_batch {
	const struct page_cache *cache;
	uint64_t contents, first;
	uint64_t folios[PAGE_CACHE_BATCH]; /* of each page; 0 once it is known to be missing */
	uint64_t places[PAGE_CACHE_BATCH]; /* where the kernel sees each */
	uint64_t gathered[GATHER_PAGES];
	size_t count; /* of those */
};

static size_t place_among_gathered(const struct page_batch *batch, uint64_t address)
{
	size_t place = 0;

	while (place < batch->count && batch->gathered[place] != (address & -XEN_PAGE_BYTES))
		place++;
	return place;
}

static void add_to_gathered(struct page_batch *batch, uint64_t address)
{
	if (place_among_gathered(batch, address) == batch->count && batch->count < GATHER_PAGES)
		batch->gathered[batch->count++] = address & -XEN_PAGE_BYTES;
}

/* The folios' own fields come last, so that they tell of the time when the rest was copied. */
static bool gather_with_folios(struct page_batch *batch)
{
	const struct mapping_layout *at = batch->cache->layout;

	for (size_t i = 0; i < PAGE_CACHE_BATCH; i++) {
		if (!batch->folios[i])
			continue;
		add_to_gathered(batch, batch->folios[i] + at->page_flags);
		add_to_gathered(batch, batch->folios[i] + at->page_index);
	}
	return batch->count &&
	       guest_memory_gather(batch->cache->memory, batch->gathered, batch->count);
}

/* The bytes from there to the end of their page, or a failed cursor. */
static struct cursor gathered_at(const struct page_batch *batch, uint64_t address)
{
	const struct guest_window *window = batch->cache->memory->window;
	const size_t place = place_among_gathered(batch, address);
	const size_t within = address % XEN_PAGE_BYTES;

	if (place == batch->count || !window->present[place])
		return (struct cursor){ .failed = true };
	return cursor_over(window->pages[place] + within, XEN_PAGE_BYTES - within);
}

static uint64_t gathered_u64(const struct page_batch *batch, uint64_t address)
{
	struct cursor field = gathered_at(batch, address);

	return cursor_u64(&field);
}

/* Of the kernel's own page that has page i, which is as large as Xen's. */
static uint64_t index_of(const struct page_batch *batch, size_t i)
{
	return (batch->first + i) >> batch->cache->layout->extra_page_bits;
}

/* Where the kernel sees page i, by what was gathered of its folio; or 0. */
static uint64_t find_page(const struct page_batch *batch, size_t i)
{
	const struct page_cache *cache = batch->cache;
	const struct mapping_layout *at = cache->layout;
	const uint64_t folio = batch->folios[i];
	const uint64_t within_array = folio - cache->page_array;
	const uint64_t within_folio =
		index_of(batch, i) - gathered_u64(batch, folio + at->page_index);

	/* A folio is in the cache from before the disk has filled it. */
	if (folio < cache->page_array || within_array % at->page_bytes ||
	    gathered_at(batch, folio + at->page_index).failed ||
	    gathered_u64(batch, folio + at->page_owner) != batch->contents ||
	    !(gathered_u64(batch, folio + at->page_flags) & at->page_is_filled) ||
	    within_folio >= MAX_FOLIO_PAGES)
		return 0;

	const uint64_t parts = UINT64_C(1) << at->extra_page_bits;
	const uint64_t page = within_array / at->page_bytes + within_folio;

	return cache->direct_map + (page * parts + (batch->first + i) % parts) * XEN_PAGE_BYTES;
}

static bool find_pages(struct page_batch *batch, uint32_t wanted)
{
	const struct page_cache *cache = batch->cache;

	guest_memory_forget(cache->memory);
	for (size_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (wanted >> i & 1)
			batch->folios[i] = find_folio(cache->memory, cache->layout, batch->contents,
						      index_of(batch, i));
	if (!gather_with_folios(batch))
		return false;
	for (size_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (!(batch->places[i] = find_page(batch, i)))
			batch->folios[i] = 0;
	return true;
}

/* A large folio may be split, and its later pages freed, while its first stays as it was. */
static uint32_t still_in_their_folios(const struct page_batch *batch, uint32_t pages)
{
	const struct page_cache *cache = batch->cache;

	guest_memory_forget(cache->memory);
	for (size_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (pages >> i & 1 && find_folio(cache->memory, cache->layout, batch->contents,
						 index_of(batch, i)) != batch->folios[i])
			pages &= ~(1U << i);
	return pages;
}

static void find_bases(struct page_cache *cache)
{
	cache->page_array = guest_memory_u64(cache->memory, cache->layout->page_array_base);
	cache->direct_map = guest_memory_u64(cache->memory, cache->layout->direct_map_base);
	if (!cache->layout->page_array_base)
		cache->page_array =
			cache->layout->page_array ?: host_arch->addresses.linux_page_array;
	if (!cache->layout->direct_map_base)
		cache->direct_map =
			cache->layout->direct_map ?: host_arch->addresses.linux_direct_map;
}

uint32_t page_cache_read(struct page_cache *cache, const struct guest_inode *inode, uint64_t first,
			 uint32_t wanted, uint8_t (*pages)[XEN_PAGE_BYTES])
{
	struct page_batch batch = { .cache = cache, .contents = inode->contents, .first = first };
	uint32_t heads = 0, tails = 0;

	if (!cache->page_array || !cache->direct_map)
		find_bases(cache);
	if (!inode->contents || !cache->layout->page_is_filled || !cache->page_array ||
	    !cache->direct_map || !find_pages(&batch, wanted))
		return 0;
	batch.count = 0;
	for (size_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (batch.places[i])
			add_to_gathered(&batch, batch.places[i]);
	if (!gather_with_folios(&batch))
		return 0;
	for (size_t i = 0; i < PAGE_CACHE_BATCH; i++) {
		struct cursor page = gathered_at(&batch, batch.places[i]);

		if (!batch.places[i] || page.left != XEN_PAGE_BYTES ||
		    find_page(&batch, i) != batch.places[i])
			continue;
		memcpy(pages[i], page.at, XEN_PAGE_BYTES);
		if (gathered_u64(&batch, batch.folios[i] + cache->layout->page_index) ==
		    index_of(&batch, i))
			heads |= 1U << i;
		else
			tails |= 1U << i;
	}
	return heads | still_in_their_folios(&batch, tails);
}
