/*
 * One copy of what several guests have alike: pages of files, and the symbols made from them. A
 * guest gets a share in them only by showing the same bytes, so none can name another's samples.
 */
#pragma once

#include <xprof/arch/paging.h>
#include <xprof/base/map.h>
#include <xprof/base/vec.h>

#include "symtab.h"

/* Two are equal if they are the same. */
struct stored_page {
	uint64_t hash;
	size_t users;
	uint8_t bytes[XEN_PAGE_BYTES];
};

struct page_of_file {
	uint64_t index;
	struct stored_page *page; /* NULL for a hole */
};

typedef VEC(struct page_of_file) page_list;

struct stored_symbols {
	struct symtab table;
	bool is_complete;
	uint64_t file_size;
	page_list sources; /* all that was read to make them, the file's first page first */
	size_t users;
	struct stored_symbols *older; /* of a file with that first page, which has the build id */
};

/* All zeroes is an empty one. */
struct file_store {
	struct map pages;   /* by hash */
	struct map symbols; /* by the address of the first page: the newest */
	size_t bytes;
};

/* All that it gave must have been released. */
void file_store_deinit(struct file_store *store);

/* NULL if there is no room. */
struct stored_page *file_store_add_page(struct file_store *store, const uint8_t *bytes);
void file_store_release_page(struct file_store *store, struct stored_page *page);

/* The caller is their first user. They become users of their sources. */
MUST_CHECK bool file_store_add_symbols(struct file_store *store, struct stored_symbols *symbols);
struct stored_symbols *file_store_newest_symbols(const struct file_store *store,
						 const struct stored_page *first_page);
void file_store_release_symbols(struct file_store *store, struct stored_symbols *symbols);

size_t stored_symbols_bytes(const struct stored_symbols *symbols);

/* For those that were not added. */
void stored_symbols_destroy(struct stored_symbols *symbols);
