#include "symtab.h"

#include <fnmatch.h>
#include <string.h>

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

/* The linker's marks of where a section or a range lies share addresses with real functions. */
static bool is_marker(const char *name)
{
	return !fnmatch("_text", name, 0) || !fnmatch("_[se]text*", name, 0) ||
	       !fnmatch("__*_+(start|begin|end)", name, FNM_EXTMATCH);
}

/* Markers aside, this is perf's order, so that the two tools agree on a function's name. */
static bool is_better_alias(const struct symtab *table, const struct symtab_entry *a,
			    const struct symtab_entry *b)
{
	const char *a_name = name_of(table, a);
	const char *b_name = name_of(table, b);

	if (!*a_name || !*b_name)
		return *a_name;
	if (a->sized != b->sized)
		return a->sized;
	if (!a->sized && is_marker(a_name) != is_marker(b_name))
		return is_marker(b_name);
	if (a->binding != b->binding)
		return a->binding > b->binding;
	if (strspn(a_name, "_") != strspn(b_name, "_"))
		return strspn(a_name, "_") < strspn(b_name, "_");
	if (strlen(a_name) != strlen(b_name))
		return strlen(a_name) > strlen(b_name);
	return strcmp(a_name, b_name) < 0;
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
	for (size_t i = 0; i < table->entries.len; i++) {
		struct symtab_entry entry = entries[i];
		struct symtab_entry *last = kept ? &entries[kept - 1] : NULL;

		if (last && last->start == entry.start) {
			if (is_better_alias(table, &entry, last))
				*last = entry;
		} else if (entry.sized || labels_divide || entry.start >= covered) {
			if (last && !last->sized)
				last->end = MIN(last->end, entry.start);
			entries[kept++] = entry;
		}
		if (entry.sized)
			covered = MAX(covered, entry.end);
	}
	table->entries.len = kept;
}

bool symtab_find(const struct symtab *table, uint64_t address, struct symbol_def *symbol)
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

		if (address < entry->end && *name_of(table, entry)) {
			*symbol = (struct symbol_def){ .start = entry->start,
						       .size = entry->end - entry->start,
						       .name = name_of(table, entry) };
			return true;
		}
	}
	return false;
}

void symtab_deinit(struct symtab *table)
{
	vec_deinit(&table->entries);
	buffer_deinit(&table->names);
}
