/* Follows a guest's trees of mappings, its dentries and its page cache, for bounded steps. */
#include "mappings.h"

#include <elf.h>

#define MAX_TREE_DEPTH 40
#define MAX_PATH_STEPS 64
#define MAX_NAME_BYTES 255
#define VM_EXEC 4

/* A maple tree keeps a node's type in the low bits of the pointer to it. */
#define MAPLE_NODE_BYTES UINT64_C(256)
#define MAPLE_TYPE(entry) ((entry) >> 3 & 0xf)
#define MAPLE_LEAF 1
#define MAPLE_BRANCH_WITH_GAPS 3

#define RB_RIGHT 8
#define RB_LEFT 16

/* In an XArray, as in the root of a maple tree. */
#define IS_NODE(entry) (((entry)&3) == 2)

/* Where a kernel that does not move them has these. */

/* A node is its parent, then the last address of each slot but the last, then the slots. */
static uint64_t search_maple_tree(struct guest_memory *memory, const struct mapping_layout *at,
				  uint64_t entry, uint64_t address)
{
	for (int depth = 0; entry && depth < MAX_TREE_DEPTH; depth++) {
		uint64_t type = MAPLE_TYPE(entry);
		uint64_t node = entry & -MAPLE_NODE_BYTES;
		uint64_t slots = type == MAPLE_BRANCH_WITH_GAPS ? at->branch_slots : at->leaf_slots;
		uint64_t place = 8;

		for (; place < MIN(slots, MAPLE_NODE_BYTES); place += 8) {
			uint64_t last = guest_memory_u64(memory, node + place);

			if (!last || address <= last)
				break;
		}
		entry = guest_memory_u64(memory, node + slots + place - 8);
		if (type == MAPLE_LEAF)
			return entry;
	}
	return 0;
}

static uint64_t search_red_black_tree(struct guest_memory *memory, const struct mapping_layout *at,
				      uint64_t node, uint64_t address)
{
	for (int depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
		uint64_t area = node - at->node;

		if (address < guest_memory_u64(memory, area + at->start))
			node = guest_memory_u64(memory, node + RB_LEFT);
		else if (address >= guest_memory_u64(memory, area + at->end))
			node = guest_memory_u64(memory, node + RB_RIGHT);
		else
			return area;
	}
	return 0;
}

enum mapping_result mapping_find(struct guest_memory *memory, const struct mapping_layout *at,
				 const struct guest_snapshot *snapshot, uint64_t address,
				 struct guest_mapping *mapping)
{
	uint64_t mm = snapshot->mm;

	guest_memory_forget(memory);
	if (guest_memory_u64(memory, mm + at->id) != snapshot->mm_id ||
	    !guest_memory_u32(memory, mm + at->users))
		return MAPPING_GONE;

	uint64_t flushes = guest_memory_u64(memory, mm + at->flushes);
	uint64_t root = guest_memory_u64(memory, mm + at->tree);
	uint64_t area = at->has_maple_tree ? search_maple_tree(memory, at, root, address)
					   : search_red_black_tree(memory, at, root, address);

	if (!area)
		return MAPPING_NONE;
	*mapping = (struct guest_mapping){
		.flushes = flushes,
		.area = area,
		.stamp = at->lock_stamp ? guest_memory_u32(memory, area + at->lock_stamp) : 0,
		.start = guest_memory_u64(memory, area + at->start),
		.end = guest_memory_u64(memory, area + at->end),
		.offset = guest_memory_u64(memory, area + at->page) << host_arch->page_bits,
		.file = guest_memory_u64(memory, area + at->file),
	};
	if (address < mapping->start || address >= mapping->end ||
	    guest_memory_u64(memory, area + at->owner) != mm ||
	    !(guest_memory_u64(memory, area + at->flags) & VM_EXEC))
		return MAPPING_NONE;
	if (!mapping->file) {
		mapping->offset = 0;
		mapping->is_vdso = mapping->start == guest_memory_u64(memory, mm + at->vdso);
		return MAPPING_FOUND;
	}
	mapping->is_main_program = guest_memory_u64(memory, mm + at->start_code) - mapping->start <
				   mapping->end - mapping->start;
	mapping->inode = guest_memory_u64(memory, mapping->file + at->file_inode);
	mapping->inode_number = guest_memory_u64(memory, mapping->inode + at->inode_number);
	mapping->generation = guest_memory_u32(memory, mapping->inode + at->inode_generation);
	mapping->size = guest_memory_u64(memory, mapping->inode + at->inode_size);
	return MAPPING_FOUND;
}

uint64_t mapping_count_flushes(struct guest_memory *memory, const struct mapping_layout *at,
			       const struct guest_snapshot *snapshot)
{
	guest_memory_forget(memory);
	return guest_memory_u64(memory, snapshot->mm + at->flushes);
}

static char *prepend_name(struct guest_memory *memory, const struct mapping_layout *at,
			  uint64_t dentry, const char *room, char *path)
{
	size_t length = guest_memory_u32(memory, dentry + at->name_length);

	if (!length || length > MAX_NAME_BYTES || length >= (size_t)(path - room))
		return NULL;
	path -= length;
	if (!guest_memory_read(memory, guest_memory_u64(memory, dentry + at->name), path, length) ||
	    memchr(path, 0, length))
		return NULL;
	*--path = '/';
	return path;
}

const char *mapping_path(struct guest_memory *memory, const struct mapping_layout *at,
			 const struct guest_mapping *mapping, char *room, size_t size)
{
	uint64_t dentry = guest_memory_u64(memory, mapping->file + at->file_dentry);
	uint64_t mount =
		guest_memory_u64(memory, mapping->file + at->file_mount) - at->mount_public;
	char *path = room + size - 1;

	*path = '\0';
	for (int step = 0; path && step < MAX_PATH_STEPS; step++) {
		if (dentry == guest_memory_u64(memory, mount + at->mount_root)) {
			uint64_t above = guest_memory_u64(memory, mount + at->mount_parent);

			if (above == mount)
				return *path ? path : NULL;
			dentry = guest_memory_u64(memory, mount + at->mount_point);
			mount = above;
			continue;
		}

		uint64_t parent = guest_memory_u64(memory, dentry + at->parent);

		/*
		 * A memfd is in no folder, and a file beneath an overlay may not be in its
		 * mount.
		 */
		if (parent == dentry)
			return *path ? path : prepend_name(memory, at, dentry, room, path);
		path = prepend_name(memory, at, dentry, room, path);
		dentry = parent;
	}
	return NULL;
}

bool mapping_first_page(struct guest_memory *memory, const struct mapping_layout *at,
			const struct guest_mapping *mapping, uint8_t *page)
{
	uint64_t contents = guest_memory_u64(memory, mapping->file + at->contents);
	uint64_t entry = guest_memory_u64(memory, contents + at->cached_pages);

	for (int depth = 0; IS_NODE(entry) && depth < MAX_TREE_DEPTH; depth++)
		entry = guest_memory_u64(memory, entry - 2 + at->cache_slots);

	uint64_t array = guest_memory_u64(memory, at->page_array_base)
				 ?: host_arch->addresses.linux_page_array;
	uint64_t map = guest_memory_u64(memory, at->direct_map_base)
			       ?: host_arch->addresses.linux_direct_map;

	return entry >= array && (entry - array) % at->page_bytes == 0 &&
	       guest_memory_read(memory,
				 map + ((entry - array) / at->page_bytes << host_arch->page_bits),
				 page, XEN_PAGE_BYTES) &&
	       memcmp(page, ELFMAG, SELFMAG) == 0;
}
