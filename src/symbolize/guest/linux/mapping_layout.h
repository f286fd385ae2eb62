/* Where one build of Linux keeps its processes' mappings, and the files behind them. */
#pragma once

#include "btf.h"
#include "kallsyms.h"

struct mapping_layout {
	bool known, has_maple_tree;
	uint32_t id, flushes, users, tree, vdso, start_code;	/* in an address space */
	uint32_t leaf_slots, branch_slots;			/* in a maple tree's nodes */
	uint32_t node, start, end, owner, flags, page, file;	/* in a mapping */
	uint32_t lock_stamp;					/* too, from Linux 6.4; or 0 */
	uint32_t file_dentry, file_mount, file_inode, contents; /* in a file */
	uint32_t parent, name, name_length;			/* in a dentry */
	uint32_t mount_public, mount_root, mount_parent, mount_point;
	uint32_t inode_number, inode_size, inode_generation;
	uint32_t cached_pages, cache_slots, page_bytes;
	uint32_t vdso_data, vdso_size;
	uint64_t vdso_image, page_array_base, direct_map_base; /* addresses of variables, or 0 */
};

void mapping_layout_init(struct mapping_layout *at, const struct kallsyms *symbols,
			 const struct btf *btf);
