/* Keeps pages by their contents, and symbol tables by the pages that they came from. */
#include "file_store.h"

#include <string.h>
#include <xxhash.h>

#define MAX_STORE_BYTES (512U << 20)

void file_store_deinit(struct file_store *store)
{
	map_deinit(&store->pages);
	map_deinit(&store->symbols);
}

struct stored_page *file_store_add_page(struct file_store *store, const uint8_t *bytes)
{
	const uint64_t hash = XXH3_64bits_withSeed(bytes, XEN_PAGE_BYTES, hash_seed);
	struct stored_page *known = map_get_pointer(&store->pages, hash);

	if (known && memcmp(known->bytes, bytes, XEN_PAGE_BYTES) == 0) {
		known->users++;
		return known;
	}

	AUTO_FREE struct stored_page *page =
		store->bytes < MAX_STORE_BYTES ? malloc(sizeof(*page)) : NULL;

	/* One whose hash is taken is merely not shared. */
	if (!page || (!known && !map_put_pointer(&store->pages, hash, page)))
		return NULL;
	page->hash = hash;
	page->users = 1;
	memcpy(page->bytes, bytes, XEN_PAGE_BYTES);
	store->bytes += sizeof(*page);
	return TAKE(page);
}

void file_store_release_page(struct file_store *store, struct stored_page *page)
{
	if (!page || --page->users)
		return;
	if (map_get_pointer(&store->pages, page->hash) == page)
		map_remove(&store->pages, page->hash);
	store->bytes -= sizeof(*page);
	free(page);
}

size_t stored_symbols_bytes(const struct stored_symbols *symbols)
{
	return symbols->table.entries.len * sizeof(struct symtab_entry) + symbols->table.names.len +
	       symbols->sources.len * sizeof(struct page_of_file);
}

void stored_symbols_destroy(struct stored_symbols *symbols)
{
	if (!symbols)
		return;
	symtab_deinit(&symbols->table);
	vec_deinit(&symbols->sources);
	free(symbols);
}

struct stored_symbols *file_store_newest_symbols(const struct file_store *store,
						 const struct stored_page *first_page)
{
	return map_get_pointer(&store->symbols, (uintptr_t)first_page);
}

bool file_store_add_symbols(struct file_store *store, struct stored_symbols *symbols)
{
	const struct stored_page *first_page = symbols->sources.data[0].page;

	symbols->older = file_store_newest_symbols(store, first_page);
	if (store->bytes + stored_symbols_bytes(symbols) > MAX_STORE_BYTES ||
	    !map_put_pointer(&store->symbols, (uintptr_t)first_page, symbols))
		return false;
	vec_each(source, &symbols->sources)
		if (source->page)
			source->page->users++;
	symbols->users = 1;
	store->bytes += stored_symbols_bytes(symbols);
	return true;
}

static void unlist(struct file_store *store, const struct stored_symbols *symbols)
{
	const struct stored_page *first_page = symbols->sources.data[0].page;
	struct stored_symbols *newest = file_store_newest_symbols(store, first_page);

	for (struct stored_symbols *newer = newest; newer; newer = newer->older)
		if (newer->older == symbols)
			newer->older = symbols->older;
	/* Should the older ones be dropped here, they are merely not shared. */
	if (newest == symbols &&
	    (!symbols->older ||
	     !map_put_pointer(&store->symbols, (uintptr_t)first_page, symbols->older)))
		map_remove(&store->symbols, (uintptr_t)first_page);
}

void file_store_release_symbols(struct file_store *store, struct stored_symbols *symbols)
{
	if (!symbols || --symbols->users)
		return;
	unlist(store, symbols);
	store->bytes -= stored_symbols_bytes(symbols);
	vec_each(source, &symbols->sources)
		file_store_release_page(store, source->page);
	stored_symbols_destroy(symbols);
}
