/* Where one build of Linux keeps the fields that are read. */
#pragma once

#include <xprof/stream/guest_request.h>

#include "btf.h"
#include "kallsyms.h"

struct module_layout {
	bool known, has_orc, has_build_id;
	uint64_t head; /* the address of the list */
	uint32_t list, name, state, kallsyms, build_id;
	uint32_t text, text_size, init_text, init_text_size;
	uint32_t orc_count, orc_addresses, orc_entries;
	uint32_t symbols, symbol_count, strings; /* in its kallsyms */
};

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

struct linux_layout {
	struct guest_plan plan;
	uint32_t switch_bp, switch_return; /* from a task's saved stack pointer; 0 if unknown */
	struct module_layout modules;
	struct mapping_layout mappings;
};

/* What cannot be found is left out. btf may be empty. */
void linux_layout_init(struct linux_layout *layout, const struct kallsyms *symbols,
		       const struct btf *btf);
