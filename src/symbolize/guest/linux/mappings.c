/* Follows a guest's trees of mappings, and its dentries, for bounded steps. */
#include "mappings.h"

#define MAX_TREE_DEPTH 40
#define MAX_PATH_STEPS 64
#define MAX_NAME_BYTES 255
#define VM_HUGETLB 0x400000

/* A node is its parent, then the last address of each slot but the last, then the slots. */
static uint64_t search_maple_tree(struct guest_memory *memory, const struct mapping_layout *at,
				  uint64_t entry, uint64_t address)
{
	for (int depth = 0; entry && depth < MAX_TREE_DEPTH; depth++) {
		uint64_t type = entry >> MAPLE_TYPE_SHIFT & MAPLE_TYPE_MASK;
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

	uint64_t flushes =
		at->flushes ? guest_memory_u64(memory, mm + at->flushes) : monotonic_ns();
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
		.offset = guest_memory_u64(memory, area + at->page)
			  << (host_arch->page_bits + at->extra_page_bits),
		.file = guest_memory_u64(memory, area + at->file),
	};

	const uint64_t flags = guest_memory_u64(memory, area + at->flags);

	if (address < mapping->start || address >= mapping->end ||
	    guest_memory_u64(memory, area + at->owner) != mm || !(flags & VM_EXEC))
		return MAPPING_NONE;
	if (!mapping->file) {
		mapping->offset = 0;
		if (mapping->start != guest_memory_u64(memory, mm + at->vdso))
			return MAPPING_FOUND;
		if (at->vdso_image)
			mapping->vdso_image = guest_memory_u64(memory, mm + at->vdso_image);
		else if (mapping->start > UINT32_MAX) /* a 32-bit program has another */
			mapping->vdso_image = at->only_vdso;
		return MAPPING_FOUND;
	}
	mapping->is_main_program = guest_memory_u64(memory, mm + at->start_code) - mapping->start <
				   mapping->end - mapping->start;
	mapping->dentry = guest_memory_u64(memory, mapping->file + at->file_dentry);
	mapping->mount =
		guest_memory_u64(memory, mapping->file + at->file_mount) - at->mount_public;
	/* hugetlbfs has numbered its pages in two ways. */
	guest_inode_read(
		memory, at, guest_memory_u64(memory, mapping->file + at->file_inode),
		flags & VM_HUGETLB ? 0 : guest_memory_u64(memory, mapping->file + at->contents),
		&mapping->inode);
	return MAPPING_FOUND;
}

uint64_t mapping_count_flushes(struct guest_memory *memory, const struct mapping_layout *at,
			       const struct guest_snapshot *snapshot)
{
	guest_memory_forget(memory);
	return at->flushes ? guest_memory_u64(memory, snapshot->mm + at->flushes) : monotonic_ns();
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
	uint64_t dentry = mapping->dentry, mount = mapping->mount;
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

bool mapping_file_remains(struct guest_memory *memory, const struct mapping_layout *at,
			  const struct guest_mapping *mapping)
{
	if (!guest_inode_is_unchanged(memory, at, &mapping->inode))
		return false;

	const uint64_t inode = guest_memory_u64(memory, mapping->dentry + at->dentry_inode);

	/* An overlay has an inode of its own, with the number of the one beneath in its low bits.
	 */
	return inode == mapping->inode.address ||
	       (inode && guest_memory_u32(memory, inode + at->inode_number) ==
				 (uint32_t)mapping->inode.number);
}
