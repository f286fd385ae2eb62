/* What a guest's process has mapped at an address, from its kernel's structures. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "page_cache.h"

struct guest_mapping {
	uint64_t flushes; /* the count of its address space, just before it was read */
	uint64_t area;	  /* the address of its vm_area_struct */
	uint64_t stamp;	  /* of its creation or last change; 0 if the kernel keeps none */
	uint64_t start, end, offset;
	uint64_t file, dentry, mount; /* addresses; 0 for memory that no file backs */
	struct guest_inode inode;
	uint64_t vdso_image; /* its address, if this is a vDSO */
	bool is_main_program;
};

enum mapping_result {
	MAPPING_FOUND,
	MAPPING_NONE,
	MAPPING_GONE, /* it has ended, or runs another program */
};

/* As it is now, for the address space that a sample saw. Only code is found. */
enum mapping_result mapping_find(struct guest_memory *memory, const struct mapping_layout *at,
				 const struct guest_snapshot *snapshot, uint64_t address,
				 struct guest_mapping *mapping);

/*
 * Linux counts an address space's TLB flushes. Code that has run cannot be unmapped without one.
 * Where it does not, the time stands for that count.
 */
uint64_t mapping_count_flushes(struct guest_memory *memory, const struct mapping_layout *at,
			       const struct guest_snapshot *snapshot);

/* From the root of the process's mounts. The result lies in room; NULL if it cannot be read. */
const char *mapping_path(struct guest_memory *memory, const struct mapping_layout *at,
			 const struct guest_mapping *mapping, char *room, size_t size);

/* Whether its dentry still leads to its inode, and that is unchanged. Both outlive the mapping. */
bool mapping_file_remains(struct guest_memory *memory, const struct mapping_layout *at,
			  const struct guest_mapping *mapping);
