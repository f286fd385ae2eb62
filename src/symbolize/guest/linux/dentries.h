/* Finds a guest process's files by name, among those that its kernel has in memory. */
#pragma once

#include "page_cache.h"

struct guest_path {
	uint64_t mount, dentry;
};

bool dentry_is_named(struct guest_memory *memory, const struct mapping_layout *at, uint64_t dentry,
		     const char *name);

/* The dentry of that name in the folder, or 0. */
uint64_t dentry_find(struct guest_memory *memory, const struct mapping_layout *at, uint64_t folder,
		     const char *name);

/* The same for a folder, on which another file system may be mounted. */
uint64_t dentry_find_folder(struct guest_memory *memory, const struct mapping_layout *at,
			    struct guest_path parent, const char *name);

/* The dentry of that name among the first files that the task has open, or 0. */
uint64_t dentry_find_open(struct guest_memory *memory, const struct mapping_layout *at,
			  uint64_t task, const char *name);

/* The inode that has its pages. Its address is 0 if there is none. */
struct guest_inode dentry_inode(struct guest_memory *memory, const struct mapping_layout *at,
				uint64_t dentry);
