/*
 * A symbol table does not say why two symbols have one address. They count as two functions unless
 * their names are forms of one name, or no tool that made the file could have folded them.
 */
#include "aliases.h"

#include <xxhash.h>

#include <xprof/base/map.h>
#include <xprof/stream/symbol_names.h>

#include "iberty.h"

#define LIST_MAX_BYTES (32U << 10) /* half of what a recording's string holds */
#define ALIASES_MAX_BYTES 4096
#define PARSED_MAX_BYTES 2048 /* libiberty's parser takes stack in proportion */
#define VARIANT_TRIES 8
#define RUST_HASH_DIGITS 16

struct alias {
	struct symtab_entry entry;
	const char *name;
	uint64_t stem; /* the same for all forms of a name */
	/* Once the forms are merged, these hold if they do for any. */
	bool may_be_folded, is_strong, is_shared;
};

typedef VEC(struct alias) alias_vec;

static void alias_vec_deinit(alias_vec *aliases)
{
	vec_deinit(aliases);
}

/* The linker's marks of where a section or a range lies share addresses with real functions. */
static bool is_marker(const struct alias *alias)
{
	static const char *const starts[] = { "_stext", "_etext", "_sinittext", "_einittext" };
	const char *name = alias->name;

	if (alias->entry.sized || name[0] != '_')
		return false;
	for (size_t i = 0; i < ARRAY_LEN(starts); i++)
		if (strncmp(name, starts[i], strlen(starts[i])) == 0)
			return true;
	if (strcmp(name, "_text") == 0 || strcmp(name, "__pi__text") == 0)
		return true;

	const char *last = name[1] == '_' ? strrchr(name + 2, '_') : NULL;

	return last && (strcmp(last, "_start") == 0 || strcmp(last, "_begin") == 0 ||
			strcmp(last, "_end") == 0);
}

static bool is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* Linux gives these to every module's own functions. */
static bool is_module_hook(const char *name)
{
	return strcmp(name, "init_module") == 0 || strcmp(name, "cleanup_module") == 0;
}

/* Its other name is that of the C library's function that calls it. */
static bool is_in_vdso(const char *name)
{
	return strncmp(name, "__vdso_", strlen("__vdso_")) == 0;
}

static bool is_made_up(const char *name)
{
	return strncmp(name, "__GI_", strlen("__GI_")) == 0 || strstr(name, ".localalias");
}

/* The first is the name that programs call. Among local ones, it is the one that perf shows. */
static int compare_merits(const struct alias *a, const struct alias *b)
{
	return COMPARE(!*a->name, !*b->name)
		       ?: COMPARE(!a->entry.sized, !b->entry.sized)
		       ?: COMPARE(is_marker(a), is_marker(b))
		       ?: COMPARE(is_module_hook(a->name), is_module_hook(b->name))
		       ?: COMPARE(a->entry.binding == BINDING_LOCAL,
				  b->entry.binding == BINDING_LOCAL)
		       ?: COMPARE((bool)a->entry.is_obsolete, (bool)b->entry.is_obsolete)
		       ?: COMPARE(is_in_vdso(b->name), is_in_vdso(a->name))
?: COMPARE(is_made_up(a->name), is_made_up(b->name))
		       ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
		       ?: COMPARE(b->entry.binding, a->entry.binding)
		       ?: COMPARE(strlen(a->name), strlen(b->name)) *
 (a->entry.binding == BINDING_LOCAL ? -1 : 1)
		       ?: strcmp(a->name, b->name);
}

/* Without what glibc and Linux put before a name to make an alias of it. */
static const char *skip_prefixes(const char *name)
{
	static const char *const prefixes[] = { "GI_",	"EI_",	"libc_", "IO_", "new_",
						"pi_",	"pfx_", "cfi_",	 "do_", "se_",
						"x64_", "x32_", "ia32_" };

	for (bool is_reserved = *name == '_'; is_reserved;) {
		is_reserved = false;
		name += strspn(name, "_");
		for (size_t i = 0; i < ARRAY_LEN(prefixes) && !is_reserved; i++) {
			is_reserved = strncmp(name, prefixes[i], strlen(prefixes[i])) == 0;
			name += is_reserved ? strlen(prefixes[i]) : 0;
		}
	}
	return name;
}

static int variant_of(const char *name, char letter)
{
	return letter == 'C' ? (int)is_gnu_v3_mangled_ctor(name)
			     : (int)is_gnu_v3_mangled_dtor(name);
}

/* Turns a constructor's C2 into C1, and a destructor's D2 into D1, but no such text in a name. */
static void unify_variant(char *name)
{
	int tries = 0;

	for (char *at = name; tries < VARIANT_TRIES && (at = strpbrk(at, "CD")); at++) {
		char *digit = at + 1 + (at[0] == 'C' && at[1] == 'I');

		if (*digit != '2' || !digit[1] || (digit == at + 1 && !strchr("EIB", digit[1])))
			continue;

		int before = variant_of(name, *at);

		*digit = '1';
		if (variant_of(name, *at) != before)
			return;
		*digit = '2';
		tries++;
	}
}

/* Rust's older names end in a hash, which alone tells the instances of a generic function apart. */
static const char *find_rust_hash(const char *name)
{
	for (const char *at = name; (at = strstr(at, "17h")); at++)
		if (strspn(at + 3, "0123456789abcdef") == RUST_HASH_DIGITS &&
		    at[3 + RUST_HASH_DIGITS] == 'E')
			return at;
	return NULL;
}

/* Without the suffixes that a compiler adds, as in f.localalias. */
static uint64_t stem_of(const char *name)
{
	char copy[PARSED_MAX_BYTES];

	if (!is_mangled(name)) {
		name = skip_prefixes(name);

		const char *suffix = strstr(name, ".localalias");

		return XXH3_64bits(name, suffix ? (size_t)(suffix - name) : strlen(name));
	}

	const char *hash = find_rust_hash(name);
	size_t length = hash ? (size_t)(hash - name) : strcspn(name, ".");

	if (length >= sizeof(copy))
		return XXH3_64bits(name, length);
	memcpy(copy, name, length);
	copy[length] = '\0';
	unify_variant(copy);
	return XXH3_64bits(copy, length);
}

static int compare_stems(const void *left, const void *right)
{
	const struct alias *a = left, *b = right;

	return COMPARE(a->stem, b->stem) ?: compare_merits(a, b);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct alias *)a)->name, ((const struct alias *)b)->name);
}

static struct alias alias_of(const struct buffer *names, const struct symtab_entry *entry)
{
	return (struct alias){ .entry = *entry, .name = (const char *)names->data + entry->name };
}

/* Compilers fold static functions, and those of C++ and Rust, whatever the linker. */
static void describe(struct alias *alias)
{
	const struct symtab_entry *entry = &alias->entry;
	bool is_static = entry->binding == BINDING_LOCAL && !entry->was_global;

	alias->stem = stem_of(alias->name);
	alias->may_be_folded = !entry->is_obsolete && !is_module_hook(alias->name) &&
			       (entry->linker_may_fold || is_static || is_mangled(alias->name));
	alias->is_strong = entry->binding != BINDING_WEAK && !entry->is_obsolete &&
			   !is_module_hook(alias->name);
	alias->is_shared = !is_static;
}

/* Keeps the best form of each name. */
static void merge_forms(alias_vec *aliases)
{
	size_t kept = 0;

	vec_sort(aliases, compare_stems);
	vec_each(alias, aliases) {
		struct alias *last = kept ? &aliases->data[kept - 1] : NULL;

		if (!last || last->stem != alias->stem) {
			aliases->data[kept++] = *alias;
			continue;
		}
		last->may_be_folded |= alias->may_be_folded;
		last->is_strong |= alias->is_strong;
		last->is_shared |= alias->is_shared;
	}
	aliases->len = kept;
}

/*
 * The names that cannot have been folded are aliases. They stand for a function of their own only
 * if one is strong, and all the others are static functions that a compiler folded into it.
 */
static void merge_unfolded(alias_vec *aliases)
{
	struct alias best = { 0 };
	bool is_apart = false, has_shared = false;
	size_t kept = 0;

	vec_each(alias, aliases) {
		if (alias->may_be_folded) {
			has_shared |= alias->is_shared;
			aliases->data[kept++] = *alias;
			continue;
		}
		is_apart |= alias->is_strong;
		if (!best.name || compare_merits(alias, &best) < 0)
			best = *alias;
	}
	if (is_apart && !has_shared)
		aliases->data[kept++] = best;
	aliases->len = kept;
}

static bool add_list(struct buffer *names, alias_vec *aliases, uint32_t *name)
{
	AUTO_BUFFER struct buffer list = { 0 };
	size_t left_out = 0;

	vec_sort(aliases, compare_names);
	vec_each(alias, aliases) {
		if (list.len + strlen(alias->name) > LIST_MAX_BYTES)
			left_out++;
		else
			buffer_printf(&list, "%s%s", list.len ? NAME_SEPARATOR : "", alias->name);
	}
	if (left_out)
		buffer_printf(&list, "%s[%zu more]", list.len ? NAME_SEPARATOR : "", left_out);
	buffer_append(&list, "", 1);
	if (list.failed || names->len + list.len > UINT32_MAX)
		return false;
	*name = (uint32_t)names->len;
	buffer_append(names, list.data, list.len);
	return !names->failed;
}

/* Adds it to the set. A search of the lists would take minutes for a table of only aliases. */
static bool is_new(struct map *listed, const char *name, size_t length)
{
	const uint64_t hash = XXH3_64bits(name, length);

	return !map_get(listed, hash) && map_put(listed, hash, 1);
}

static void append_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

/* A user may ask for a function by any of its names. */
static void list_aliases(struct buffer *names, const struct symtab_entry *entries, size_t count,
			 struct symtab_entry *merged)
{
	AUTO_BUFFER struct buffer list = { 0 };
	AUTO_BUFFER struct buffer shown = { 0 };
	CLEANUP(map_deinit) struct map listed = { 0 };
	size_t length;

	append_text(&shown, alias_of(names, merged).name);
	for (const char *at = buffer_string(&shown), *next; at; at = next) {
		next = name_split(at, &length);
		is_new(&listed, at, length);
	}
	for (size_t i = 0; i < count; i++) {
		const struct alias alias = alias_of(names, &entries[i]);

		if (*alias.name && !is_marker(&alias) &&
		    list.len + strlen(alias.name) < ALIASES_MAX_BYTES &&
		    is_new(&listed, alias.name, strlen(alias.name))) {
			append_text(&list, list.len ? NAME_SEPARATOR : "");
			append_text(&list, alias.name);
		}
	}

	const size_t start = names->len, size = shown.len + list.len + 2;

	if (!list.len || list.failed || shown.failed || start + size > UINT32_MAX ||
	    !buffer_room(names, size))
		return;
	buffer_append(names, buffer_string(&shown), shown.len + 1);
	buffer_append(names, buffer_string(&list), list.len + 1);
	merged->name = (uint32_t)start;
	merged->lists_aliases = true;
}

struct symtab_entry aliases_merge(struct buffer *names, const struct symtab_entry *entries,
				  size_t count)
{
	CLEANUP(alias_vec_deinit) alias_vec aliases = { 0 };
	struct alias best = alias_of(names, entries);
	bool differ = false, has_failed = false, is_indirect = entries->is_indirect;

	for (size_t i = 1; i < count; i++) {
		struct alias alias = alias_of(names, &entries[i]);

		differ |= strcmp(alias.name, best.name) != 0;
		is_indirect |= alias.entry.is_indirect;
		if (compare_merits(&alias, &best) < 0)
			best = alias;
	}
	if (!differ)
		return best.entry;

	/* Folded functions are of one size. An indirect function is an alias of its resolver. */
	for (size_t i = 0; i < count && !is_indirect; i++) {
		struct alias alias = alias_of(names, &entries[i]);

		if (!*alias.name || is_marker(&alias) || alias.entry.sized != best.entry.sized ||
		    (best.entry.sized && alias.entry.end != best.entry.end))
			continue;
		describe(&alias);
		has_failed |= !vec_push(&aliases, alias);
	}
	merge_forms(&aliases);
	merge_unfolded(&aliases);

	struct symtab_entry merged = best.entry;
	const uint32_t no_name = merged.name + (uint32_t)strlen(best.name);

	merged.has_aliases = true;
	merged.lists_aliases = false;
	if (has_failed || (aliases.len > 1 && !add_list(names, &aliases, &merged.name)))
		merged.name = no_name;
	else
		list_aliases(names, entries, count, &merged);
	return merged;
}
