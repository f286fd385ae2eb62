/* Finds the table of exports by the entry of one function, and reads it both ways from there. */
#include "exports.h"

#define KNOWN_EXPORT "schedule"
#define MAX_EXPORTS (1U << 16)
#define MAX_NAME_BYTES 128
/* All the names lie together. */
#define MAX_NAME_DISTANCE (UINT64_C(2) << 20)
#define MAX_TRIES 32

/*
 * An entry has a value and a name, and from Linux 5.4 a namespace. They are pointers before 4.19,
 * and since then distances of 4 bytes.
 */
#define POINTERS_BYTES 16
static const uint8_t entry_sizes[] = { 12, 8, POINTERS_BYTES };

struct export_entry {
	uint64_t value, name_at;
	const char *name; /* NULL if it is no entry */
};

static uint64_t read_field(struct cursor *entry, uint64_t place, size_t entry_size)
{
	return entry_size == POINTERS_BYTES ? cursor_u64(entry)
					    : place + (uint64_t)(int64_t)(int32_t)cursor_u32(entry);
}

static struct export_entry read_entry(const struct kernel_copy *copy, uint64_t place, size_t size)
{
	struct cursor fields = kernel_copy_from(copy, place);
	struct export_entry entry = { .value = read_field(&fields, place, size) };

	entry.name_at = read_field(&fields, place + sizeof(int32_t), size);

	struct cursor text = kernel_copy_from(copy, entry.name_at);

	text.left = MIN(text.left, MAX_NAME_BYTES);

	const char *name = cursor_string(&text);

	if (!fields.failed && !text.failed && *name &&
	    !name[strspn(name, "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")])
		entry.name = name;
	return entry;
}

static bool is_neighbour(const struct export_entry *entry, const struct export_entry *known)
{
	return entry->name &&
	       entry->name_at - known->name_at + MAX_NAME_DISTANCE < 2 * MAX_NAME_DISTANCE;
}

/* The size of the entries, if that of the known function lies there; otherwise 0. */
static size_t size_of_entries(const struct kernel_copy *copy, uint64_t place, uint64_t function)
{
	for (size_t i = 0; i < ARRAY_LEN(entry_sizes); i++) {
		const size_t size = entry_sizes[i];
		const struct export_entry known = read_entry(copy, place, size);
		const struct export_entry next = read_entry(copy, place + size, size);

		/* They are in the order of their names. */
		if (known.value == function && known.name && !strcmp(known.name, KNOWN_EXPORT) &&
		    is_neighbour(&next, &known) && strcmp(next.name, KNOWN_EXPORT) > 0)
			return size;
	}
	return 0;
}

static struct error *add_entries(struct kallsyms *symbols, const struct kernel_copy *copy,
				 const struct text_ranges *text, uint64_t from, int64_t step)
{
	const size_t size = (size_t)llabs(step);
	const struct export_entry known = read_entry(copy, from, size);

	for (int64_t count = 1; count < MAX_EXPORTS; count++) {
		const struct export_entry entry =
			read_entry(copy, from + (uint64_t)(count * step), size);

		if (!is_neighbour(&entry, &known))
			break;
		if (!text_ranges_have(text, entry.value))
			TRY(kallsyms_add(symbols, entry.value, 'D', entry.name));
	}
	return NULL;
}

struct error *exports_add(struct kallsyms *symbols, const struct kernel_copy *copy,
			  struct text_ranges text)
{
	const uint64_t function = kallsyms_address(symbols, KNOWN_EXPORT);
	uint64_t place = text.end & -sizeof(int32_t);
	struct cursor words = kernel_copy_from(copy, place);

	for (int tries = 0; function && words.left >= sizeof(int32_t) && tries < MAX_TRIES;
	     place += sizeof(int32_t)) {
		const uint32_t word = cursor_u32(&words);

		if (word != (uint32_t)function && word != (uint32_t)(function - place))
			continue;

		const int64_t size = (int64_t)size_of_entries(copy, place, function);

		if (size)
			return add_entries(symbols, copy, &text, place, size)
				       ?: add_entries(symbols, copy, &text, place, -size);
		tries++;
	}
	return NULL;
}
