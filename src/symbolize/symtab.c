/* Sorts a table of functions, ends those without a size, and searches it. */
#include "symtab.h"

#include <string.h>

#include "aliases.h"

#define NAMES_MAX_BYTES (1U << 30)
/* How many functions that lie inside another are stepped over to find the outer one. */
#define NESTING_LOOKBACK 8

struct error *symtab_add(struct symtab *table, struct symtab_entry entry, const char *name,
			 size_t length)
{
	if (table->names.len + length >= NAMES_MAX_BYTES)
		return error_new("its symbols' names take more than %u MiB", NAMES_MAX_BYTES >> 20);
	entry.name = (uint32_t)table->names.len;
	buffer_append(&table->names, name, length);
	buffer_append(&table->names, "", 1);
	TRY_ALLOC(!table->names.failed && vec_push(&table->entries, entry));
	return NULL;
}

static const char *name_of(const struct symtab *table, const struct symtab_entry *entry)
{
	return (const char *)table->names.data + entry->name;
}

static int compare_starts(const void *a, const void *b)
{
	return COMPARE(((const struct symtab_entry *)a)->start,
		       ((const struct symtab_entry *)b)->start);
}

static bool is_sorted(const struct symtab *table)
{
	for (size_t i = 1; i < table->entries.len; i++)
		if (table->entries.data[i - 1].start > table->entries.data[i].start)
			return false;
	return true;
}

void symtab_finish(struct symtab *table, bool labels_divide)
{
	struct symtab_entry *entries = table->entries.data;
	uint64_t covered = 0;
	size_t kept = 0;

	if (!is_sorted(table))
		vec_sort(&table->entries, compare_starts);
	for (size_t i = 0, next; i < table->entries.len; i = next) {
		struct symtab_entry entry = entries[i];
		struct symtab_entry *last = kept ? &entries[kept - 1] : NULL;
		const bool is_inside = entry.start < covered;

		for (next = i; next < table->entries.len && entries[next].start == entry.start;
		     next++)
			if (entries[next].sized)
				covered = MAX(covered, entries[next].end);
		if (next > i + 1)
			entry = aliases_merge(&table->names, entries + i, next - i);
		if (entry.sized || labels_divide || !is_inside) {
			if (last && !last->sized)
				last->end = MIN(last->end, entry.start);
			entries[kept++] = entry;
		}
	}
	table->entries.len = kept;
}

static const struct symtab_entry *find_entry(const struct symtab *table, uint64_t address)
{
	const struct symtab_entry *entries = table->entries.data;
	size_t after = 0;

	for (size_t limit = table->entries.len; after < limit;) {
		size_t middle = after + (limit - after) / 2;

		if (entries[middle].start <= address)
			after = middle + 1;
		else
			limit = middle;
	}
	for (size_t back = 1; back <= MIN(after, NESTING_LOOKBACK); back++) {
		const struct symtab_entry *entry = &entries[after - back];

		if (address < entry->end && *name_of(table, entry))
			return entry;
	}
	return NULL;
}

bool symtab_find(const struct symtab *table, uint64_t address, struct symbol_def *symbol)
{
	const struct symtab_entry *entry = find_entry(table, address);

	if (!entry)
		return false;

	const char *name = name_of(table, entry);

	*symbol = (struct symbol_def){ .start = entry->start,
				       .size = entry->end - entry->start,
				       .name = name,
				       .aliases = entry->lists_aliases ? name + strlen(name) + 1
								       : NULL };
	return true;
}

bool symtab_may_start(const struct symtab *table, uint64_t address, const char *name)
{
	const struct symtab_entry *entry = find_entry(table, address);

	return entry && entry->start == address &&
	       (entry->has_aliases || strcmp(name_of(table, entry), name) == 0);
}

void symtab_deinit(struct symtab *table)
{
	vec_deinit(&table->entries);
	buffer_deinit(&table->names);
}
