/* Searches a guest's cache of dentries, its mounts and a task's open files, for bounded steps. */
#include "dentries.h"

#include <linux/magic.h>
#include <string.h>

#define MAX_CHILDREN 1024 /* the newest come first */
#define MAX_MOUNTS 256
#define MAX_STACKED_MOUNTS 4
#define MAX_OPEN_FILES 64
#define MAX_WANTED_NAME_BYTES 32

bool dentry_is_named(struct guest_memory *memory, const struct mapping_layout *at, uint64_t dentry,
		     const char *name)
{
	const size_t length = strlen(name);
	char found[MAX_WANTED_NAME_BYTES];

	return length <= sizeof(found) &&
	       guest_memory_u32(memory, dentry + at->name_length) == length &&
	       guest_memory_read(memory, guest_memory_u64(memory, dentry + at->name), found,
				 length) &&
	       memcmp(found, name, length) == 0;
}

/* The list is a ring until Linux 6.8, and from then on ends with NULL. */
uint64_t dentry_find(struct guest_memory *memory, const struct mapping_layout *at, uint64_t folder,
		     const char *name)
{
	const uint64_t head = folder + at->processes.children;
	uint64_t link = folder ? guest_memory_u64(memory, head) : 0;

	for (int step = 0; link && link != head && step < MAX_CHILDREN; step++) {
		const uint64_t child = link - at->processes.sibling;

		if (guest_memory_u64(memory, child + at->parent) != folder)
			break;
		if (dentry_is_named(memory, at, child, name) &&
		    guest_memory_u64(memory, child + at->dentry_inode))
			return child;
		link = guest_memory_u64(memory, link);
	}
	return 0;
}

static uint64_t find_mount_on(struct guest_memory *memory, const struct mapping_layout *at,
			      struct guest_path place)
{
	const uint64_t head = place.mount + at->processes.mount_children;
	uint64_t link = guest_memory_u64(memory, head);

	for (int step = 0; link && link != head && step < MAX_MOUNTS; step++) {
		const uint64_t mount = link - at->processes.mount_sibling;

		if (guest_memory_u64(memory, mount + at->mount_point) == place.dentry)
			return mount;
		link = guest_memory_u64(memory, link);
	}
	return 0;
}

uint64_t dentry_find_folder(struct guest_memory *memory, const struct mapping_layout *at,
			    struct guest_path parent, const char *name)
{
	struct guest_path place = { parent.mount, dentry_find(memory, at, parent.dentry, name) };

	for (int i = 0; place.dentry && i < MAX_STACKED_MOUNTS; i++) {
		place.mount = find_mount_on(memory, at, place);
		if (!place.mount)
			return place.dentry;
		place.dentry = guest_memory_u64(memory, place.mount + at->mount_root);
	}
	return 0;
}

uint64_t dentry_find_open(struct guest_memory *memory, const struct mapping_layout *at,
			  uint64_t task, const char *name)
{
	const uint64_t files = guest_memory_u64(memory, task + at->processes.files);
	const uint64_t table = guest_memory_u64(memory, files + at->processes.file_table);
	const uint64_t array = guest_memory_u64(memory, table + at->processes.file_array);
	const uint32_t count = guest_memory_u32(memory, table + at->processes.file_count);

	for (uint32_t i = 0; i < MIN(count, MAX_OPEN_FILES); i++) {
		const uint64_t file = guest_memory_u64(memory, array + i * sizeof(file));
		const uint64_t dentry = file ? guest_memory_u64(memory, file + at->file_dentry) : 0;

		if (dentry && dentry_is_named(memory, at, dentry, name))
			return dentry;
	}
	return 0;
}

struct guest_inode dentry_inode(struct guest_memory *memory, const struct mapping_layout *at,
				uint64_t dentry)
{
	const struct process_layout *more = &at->processes;
	uint64_t address = dentry ? guest_memory_u64(memory, dentry + at->dentry_inode) : 0;
	const uint64_t system = guest_memory_u64(memory, address + more->inode_system);
	struct guest_inode inode = { 0 };

	/* An overlay, which is a module and so not in BTF, keeps its upper dentry after the inode.
	 */
	if (guest_memory_u64(memory, system + more->system_magic) == OVERLAYFS_SUPER_MAGIC) {
		const uint64_t upper = guest_memory_u64(memory, address + more->inode_bytes);
		const bool has_same_name = guest_memory_u32(memory, upper + at->name_length) ==
					   guest_memory_u32(memory, dentry + at->name_length);

		address = has_same_name ? guest_memory_u64(memory, upper + at->dentry_inode) : 0;
	}
	if (is_upper_half(address))
		guest_inode_read(memory, at, address,
				 guest_memory_u64(memory, address + more->inode_contents), &inode);
	return inode;
}
