#include "page_tables.h"

#include <string.h>

#define ENTRY_PRESENT 1
#define ENTRY_UNCACHED 0x10
#define ENTRY_LARGE 0x80
#define INDEX_BITS 9
#define TABLE_ENTRIES (1U << INDEX_BITS)

/* Read once: the guest may be changing it. */
static uint64_t read_entry(struct guest_pages *pages, uint64_t table, uint64_t index)
{
	const volatile uint64_t *entries = guest_page(pages, table);

	return entries ? entries[index % TABLE_ENTRIES] : 0;
}

bool guest_translate(struct guest_pages *pages, const struct paging *paging, uint64_t address,
		     uint64_t *frame, uint64_t *hole)
{
	uint64_t above = address >> (PAGE_BITS + INDEX_BITS * paging->levels - 1);

	*hole = PAGE_BYTES;
	if (above && above != UINT64_MAX >> (PAGE_BITS + INDEX_BITS * paging->levels - 1))
		return false; /* not canonical */

	*frame = paging->root;
	for (unsigned int level = paging->levels; level > 0; level--) {
		unsigned int shift = PAGE_BITS + INDEX_BITS * (level - 1);
		uint64_t entry = read_entry(pages, *frame, address >> shift);
		uint64_t pages_below = UINT64_C(1) << (shift - PAGE_BITS);

		*hole = UINT64_C(1) << shift;
		if (!(entry & ENTRY_PRESENT))
			return false;
		*frame = ENTRY_FRAME(entry);
		if (level == 1 || ((entry & ENTRY_LARGE) && level <= 3)) {
			*frame = (*frame & ~(pages_below - 1)) |
				 ((address >> PAGE_BITS) & (pages_below - 1));
			/* Uncached memory is a device's, where even a read can have effects. */
			return !(entry & ENTRY_UNCACHED);
		}
	}
	return false;
}

bool guest_read(struct guest_pages *pages, const struct paging *paging, uint64_t address, void *to,
		size_t size)
{
	for (size_t done = 0; done < size;) {
		uint64_t within = (address + done) % PAGE_BYTES;
		size_t step = MIN(size - done, PAGE_BYTES - within);
		const uint8_t *page;
		uint64_t frame, hole;

		if (!guest_translate(pages, paging, address + done, &frame, &hole) ||
		    !(page = guest_page(pages, frame)))
			return false;
		memcpy((uint8_t *)to + done, page + within, step);
		done += step;
	}
	return true;
}

/*
 * The two roots are adjacent, the user's in the odd frame, and they share the lower half's
 * tables.
 */
void paging_reveal_kernel(struct guest_pages *pages, struct paging *paging)
{
	if (!pages->guest->is_hvm || !(paging->root & 1))
		return;
	for (uint64_t index = 0; index < TABLE_ENTRIES / 2; index++) {
		uint64_t entry = read_entry(pages, paging->root, index);

		if (!(entry & ENTRY_PRESENT))
			continue;

		uint64_t twin = read_entry(pages, paging->root - 1, index);

		if ((twin & ENTRY_PRESENT) && ENTRY_FRAME(twin) == ENTRY_FRAME(entry))
			paging->root--;
		return;
	}
}
