/* A guest's files, as far as its page cache has them. */
#pragma once

#include "guest/memory.h"
#include "mapping_layout.h"

/* It outlives the processes that use it, and may be freed at any moment. */
struct guest_inode {
	uint64_t address;
	uint64_t contents; /* the address of its address_space; 0 if that is not to be read */
	uint64_t number, generation;
	uint64_t size, modified;
};

void guest_inode_read(struct guest_memory *memory, const struct mapping_layout *at,
		      uint64_t address, uint64_t contents, struct guest_inode *inode);

/* Whether they are one file, which may have been written to. */
static inline bool guest_inode_is_same(const struct guest_inode *a, const struct guest_inode *b)
{
	return a->address == b->address && a->number == b->number && a->generation == b->generation;
}

/* Whether the guest still has it, with the same bytes. */
bool guest_inode_is_unchanged(struct guest_memory *memory, const struct mapping_layout *at,
			      const struct guest_inode *inode);

/* The page cache of one guest. Set the first two, and zero the rest. */
struct page_cache {
	struct guest_memory *memory;
	const struct mapping_layout *layout;
	uint64_t page_array, direct_map; /* where the kernel has them */
};

#define PAGE_CACHE_BATCH (GATHER_PAGES / 2)

/*
 * Of the pages of a file that have a bit in wanted, copies those that are there, and gives their
 * bits. Check the inode afterwards: another file may have taken its place.
 */
uint32_t page_cache_read(struct page_cache *cache, const struct guest_inode *inode, uint64_t first,
			 uint32_t wanted, uint8_t (*pages)[XEN_PAGE_BYTES]);
