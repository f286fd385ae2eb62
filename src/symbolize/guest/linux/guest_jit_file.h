/* The perf map or the jitdump of a guest's process, in the guest's memory or under --guest-root. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "dentries.h"
#include "user/jit_file.h"

struct guest_runtime {
	struct page_cache *cache;
	struct guest_memory *memory;
	const struct mapping_layout *layout;
	uint64_t mm, mm_id;
	uint64_t task;	  /* that of its last sample, which may have ended */
	uint32_t pid;	  /* in its own namespace */
	uint64_t started; /* by the resolver's clock */
	struct guest_path root;
	uint64_t working_folder;
};

/* False if the process has gone. */
bool jit_process_init(struct guest_runtime *process, struct page_cache *cache,
		      const struct guest_snapshot *snapshot);

struct guest_jit_file {
	struct jit_reader reader;
	const struct guest_runtime *process;
	bool is_jitdump;
	struct guest_inode inode; /* its address is 0 until it is found */
	bool was_in_guest;
	int copy; /* under --guest-root, or -1 */
	uint64_t next_stat, next_search, search_interval;
	struct jit_file_status status; /* as last seen, */
	uint64_t seen_at;	       /* and when */
	/* The parsers read a little at a time. */
	uint8_t (*window)[XEN_PAGE_BYTES];
	uint64_t window_start;
	uint32_t in_window; /* a bit for each page */
};

/* It must not move, nor outlive the process. */
void guest_jit_file_init(struct guest_jit_file *file, const struct guest_runtime *process,
			 bool is_jitdump);
void guest_jit_file_deinit(struct guest_jit_file *file);

/* Has the next reading look at the guest, however lately the last one did. */
static inline void guest_jit_file_hurry(struct guest_jit_file *file)
{
	file->next_stat = file->next_search = 0;
}
