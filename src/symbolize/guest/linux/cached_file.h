/* A guest's file with holes: what its page cache has of it, fetched when it is first wanted. */
#pragma once

#include "elf/file_reader.h"
#include "guest/file_store.h"
#include "page_cache.h"

/* What the files of one guest have in common. */
struct file_source {
	struct guest_memory *memory;
	const struct mapping_layout *layout;
	struct page_cache cache;
	size_t bytes; /* that are held for them, shared or not */
	uint32_t reads;
	bool is_overdrawn; /* the guest has had its share of time, so all reads fail */
};

#define MAX_GUEST_FILE_BYTES (128U << 20)

struct cached_file {
	struct file_source *source;
	struct guest_inode inode;
	VEC(struct resident_page) pages;
	struct map places; /* in pages, plus one, by index */
	size_t bytes;
	bool has_gained; /* a read that failed may succeed now */
};

void cached_file_deinit(struct cached_file *file);

/* NULL for a hole. A hole is looked at again, at growing intervals. */
struct stored_page *cached_file_page(struct cached_file *file, uint64_t index);

/* False unless all of it is there. */
bool cached_file_read(struct cached_file *file, uint64_t offset, void *to, size_t size);

/* Looks at the holes that reads have met. True if a read that failed is worth another try. */
bool cached_file_has_gained(struct cached_file *file);

struct file_reader cached_file_reader(struct cached_file *file);

/* For what is made from it, and held as long as it is. */
void cached_file_charge(struct cached_file *file, size_t bytes);
