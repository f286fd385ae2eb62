/* Where one build of Linux keeps its processes' mappings, and the files behind them. */
#pragma once

#include <xprof/stream/guest_objects.h>

#include "btf.h"
#include "kallsyms.h"

#define VM_EXEC 4

/* A maple tree keeps a node's type in the low bits of the pointer to it. */
#define MAPLE_NODE_BYTES UINT64_C(256)
#define MAPLE_TYPE_SHIFT 3
#define MAPLE_TYPE_MASK 0xf
#define MAPLE_LEAF 1
#define MAPLE_BRANCH_WITH_GAPS 3

#define RB_RIGHT 8
#define RB_LEFT 16

/* For finding the files in which a process names its JIT code. */
struct process_layout {
	bool known;
	uint32_t mm, leader, pid, started, folders, files; /* in a task */
	uint32_t pid_level, pid_numbers, pid_number_bytes; /* in a pid */
	uint32_t root_mount, root, working_folder;	   /* in its folders */
	uint32_t file_table, file_count, file_array;	   /* in its files */
	uint32_t children, sibling;			   /* in a dentry */
	uint32_t mount_children, mount_sibling;		   /* in a mount */
	uint32_t inode_contents, inode_system, inode_bytes, system_magic;
	uint64_t clock; /* the address of a timekeeper */
	uint32_t clock_base, clock_fraction, clock_shift, clock_to_wall;
};

struct mapping_layout {
	bool known, has_maple_tree;
	uint32_t id, users, tree, mapping_count; /* in an address space */
	uint32_t flushes;			 /* too; 0 on arm64, which does not count them */
	uint32_t vdso, vdso_image, start_code;	 /* too */
	uint32_t leaf_slots, branch_slots;	 /* in a maple tree's nodes */
	uint32_t node, start, end, owner, flags, page, file;	/* in a mapping */
	uint32_t lock_stamp;					/* too, from Linux 6.4; or 0 */
	uint32_t file_dentry, file_mount, file_inode, contents; /* in a file */
	uint32_t parent, name, name_length, dentry_inode;	/* in a dentry */
	uint32_t mount_public, mount_root, mount_parent, mount_point;
	uint32_t inode_number, inode_size, inode_generation, inode_seconds, inode_nanoseconds;
	uint32_t cached_pages, cache_shift, cache_slots;
	uint32_t page_bytes, page_flags, page_owner, page_index;
	uint64_t page_is_filled; /* a flag; 0 if unknown, and then no page is read */
	uint32_t vdso_data, vdso_size;
	uint64_t page_array_base, direct_map_base; /* addresses of variables, or 0 */
	uint64_t page_array, direct_map;	   /* or else the places themselves, or 0 */
	uint64_t vmalloc_end;			   /* on arm64; or 0 */
	uint32_t extra_page_bits;		   /* by which its pages are larger than Xen's */
	uint64_t only_vdso, only_vdso_bytes;	   /* where address spaces do not say which */
	struct process_layout processes;
};

enum object_kind {
	OBJECT_SPACE,
	OBJECT_BRANCH,
	OBJECT_LEAF,
	OBJECT_MAPPING,
	OBJECT_FILE,
	OBJECT_INODE,
};

void mapping_layout_init(struct mapping_layout *at, const struct kallsyms *symbols,
			 const struct btf *btf);

/* Has the collector copy all that mapping_find reads. */
struct object_plan mapping_layout_plan(const struct mapping_layout *at);
