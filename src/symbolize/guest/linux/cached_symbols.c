/* Parses a file's symbols, unless another guest has had the very same pages parsed. */
#include "cached_symbols.h"

#include "elf/sparse_elf.h"

#define MAX_SOURCE_PAGES ((32U << 20) / XEN_PAGE_BYTES)
#define MAX_TABLE_BYTES (48U << 20)
#define MAX_COMPARED 8

DEFINE_CLEANUP(stored_symbols)

/* A reader that lists the pages which it is asked for. */
struct listing_reader {
	struct cached_file *file;
	page_list *sources;
	struct map listed; /* by index: the place in sources, plus one */
	bool failed;
};

/* A hole stays one to the end, so that the list says exactly what the parser saw. */
static bool list_page(struct listing_reader *reader, uint64_t index)
{
	page_list *sources = reader->sources;
	const uint64_t place = map_get(&reader->listed, index);

	if (place)
		return sources->data[place - 1].page;
	if (sources->len >= MAX_SOURCE_PAGES)
		return false;

	const struct page_of_file source = { index, cached_file_page(reader->file, index) };

	reader->failed |=
		!vec_push(sources, source) || !map_put(&reader->listed, index, sources->len);
	return source.page;
}

static bool read_and_list(void *context, uint64_t offset, void *to, size_t size)
{
	struct listing_reader *reader = context;

	if (reader->failed)
		return false;
	for (uint64_t index = offset / XEN_PAGE_BYTES;
	     size && index <= (offset + size - 1) / XEN_PAGE_BYTES; index++)
		if (!list_page(reader, index))
			return false;
	reader->failed |= !cached_file_read(reader->file, offset, to, size);
	return !reader->failed;
}

static struct stored_symbols *parse(struct cached_file *file)
{
	CLEANUP(stored_symbols_destroyp) struct stored_symbols *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return NULL;

	struct listing_reader reader = { .file = file, .sources = &fresh->sources };

	fresh->file_size = file->inode.size;
	list_page(&reader, 0);

	AUTO_ERROR struct error *error = sparse_symbols_read(
		(struct file_reader){ read_and_list, &reader, fresh->file_size }, &fresh->table,
		&fresh->is_complete);

	map_deinit(&reader.listed);
	if (error || reader.failed || stored_symbols_bytes(fresh) > MAX_TABLE_BYTES ||
	    !file_store_add_symbols(file->source->memory->store, fresh))
		return NULL;
	return TAKE(fresh);
}

static bool would_parse_alike(struct cached_file *file, const struct stored_symbols *stored)
{
	if (stored->file_size != file->inode.size)
		return false;
	vec_each(source, &stored->sources)
		if (cached_file_page(file, source->index) != source->page)
			return false;
	return true;
}

static struct stored_symbols *borrow(struct cached_file *file, const struct stored_page *first_page)
{
	struct stored_symbols *stored =
		file_store_newest_symbols(file->source->memory->store, first_page);

	for (int i = 0; stored && i < MAX_COMPARED; i++, stored = stored->older) {
		if (would_parse_alike(file, stored)) {
			stored->users++;
			return stored;
		}
	}
	return NULL;
}

void cached_symbols_read(struct cached_symbols *symbols, struct cached_file *file)
{
	const struct stored_page *first_page = cached_file_page(file, 0);
	struct stored_symbols *stored = first_page ? borrow(file, first_page) ?: parse(file) : NULL;

	if (stored) {
		const size_t before = symbols->stored ? stored_symbols_bytes(symbols->stored) : 0;

		cached_symbols_deinit(symbols, file);
		symbols->stored = stored;
		cached_file_charge(file, MAX(stored_symbols_bytes(stored), before) - before);
	}
}

void cached_symbols_deinit(struct cached_symbols *symbols, const struct cached_file *file)
{
	file_store_release_symbols(file->source->memory->store, TAKE(symbols->stored));
}

bool cached_symbols_have_holes(const struct cached_symbols *symbols)
{
	for (size_t i = 0; symbols->stored && i < symbols->stored->sources.len; i++)
		if (!symbols->stored->sources.data[i].page)
			return true;
	return false;
}

void cached_symbols_update(struct cached_symbols *symbols, struct cached_file *file)
{
	if (!symbols->stored || !would_parse_alike(file, symbols->stored))
		cached_symbols_read(symbols, file);
}
