/* Indexes a kernel's BTF, and finds the sizes of structures and the offsets of members. */
#include "btf.h"

#define MAGIC_AND_VERSION 0x0001eb9f
#define HEADER_BYTES 24
#define HEADER_WITH_LAYOUT_BYTES 32
#define MAX_HEADER_BYTES 256
#define LAYOUT_ENTRY_BYTES 4
#define MAX_NESTING 8
#define MAX_STRUCTURES (1U << 17) /* each search passes them all */
#define MAX_MEMBERS_VISITED 16384 /* for one path */

enum kind {
	KIND_INT = 1,
	KIND_POINTER,
	KIND_ARRAY,
	KIND_STRUCT,
	KIND_UNION,
	KIND_ENUM,
	KIND_FORWARD,
	KIND_TYPEDEF,
	KIND_VOLATILE,
	KIND_CONST,
	KIND_RESTRICT,
	KIND_FUNCTION,
	KIND_PROTOTYPE,
	KIND_VARIABLE,
	KIND_SECTION,
	KIND_FLOAT,
	KIND_DECLARATION_TAG,
	KIND_TYPE_TAG,
	KIND_ENUM64,
	KIND_COUNT,
};

/* The bytes after a type's header: once, and for each of its items. */
struct tail {
	uint8_t once, each;
};

static const struct tail tails[KIND_COUNT] = {
	[KIND_INT] = { 4, 0 },	    [KIND_ARRAY] = { 12, 0 },	[KIND_STRUCT] = { 0, 12 },
	[KIND_UNION] = { 0, 12 },   [KIND_ENUM] = { 0, 8 },	[KIND_PROTOTYPE] = { 0, 8 },
	[KIND_VARIABLE] = { 4, 0 }, [KIND_SECTION] = { 0, 12 }, [KIND_DECLARATION_TAG] = { 4, 0 },
	[KIND_ENUM64] = { 0, 12 },
};

struct type {
	uint32_t name, kind, size_or_target;
	bool has_bit_sizes;
	struct cursor items;
};

/* A kind that is newer than this file can be skipped if the layout section describes it. */
static bool find_tail(const struct btf *btf, uint32_t kind, struct tail *tail)
{
	struct cursor entry = btf->layout;

	if (kind < KIND_COUNT) {
		*tail = tails[kind];
		return kind != 0;
	}
	cursor_take(&entry, (size_t)kind * LAYOUT_ENTRY_BYTES);
	tail->once = cursor_u8(&entry);
	tail->each = cursor_u8(&entry);
	return !entry.failed;
}

static struct type next_type(const struct btf *btf, struct cursor *types)
{
	struct type type = { .name = cursor_u32(types) };
	uint32_t info = cursor_u32(types);
	struct tail tail;

	type.kind = info >> 24 & 0x7f;
	type.has_bit_sizes = info >> 31;
	type.size_or_target = cursor_u32(types);
	if (find_tail(btf, type.kind, &tail))
		type.items = cursor_slice(types, tail.once + (size_t)tail.each * (info & 0xffffff));
	else
		cursor_fail(types);
	return type;
}

/* Of kind 0 if there is none. */
static struct type type_of(const struct btf *btf, uint32_t id)
{
	struct cursor types = btf->types;

	if (!id || id > btf->places.len)
		return (struct type){ 0 };
	cursor_take(&types, btf->places.data[id - 1]);
	return next_type(btf, &types);
}

static bool is_named(const struct btf *btf, uint32_t name, const char *wanted, size_t length)
{
	struct cursor strings = btf->strings;

	cursor_take(&strings, name);

	const uint8_t *text = cursor_take(&strings, length + 1);

	return text && !text[length] && memcmp(text, wanted, length) == 0;
}

/* The sections may come in any order, and fill what follows the header. */
static size_t read_header(struct cursor bytes, struct btf *btf)
{
	struct cursor *const sections[] = { &btf->types, &btf->strings, &btf->layout };
	struct cursor header = bytes;
	uint64_t end = 0, total = 0;

	if (cursor_u32(&header) != MAGIC_AND_VERSION)
		return 0;

	const uint64_t header_size = cursor_u32(&header);

	if (header_size < HEADER_BYTES || header_size > MAX_HEADER_BYTES)
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(sections) - (header_size < HEADER_WITH_LAYOUT_BYTES);
	     i++) {
		const uint64_t at = cursor_u32(&header), size = cursor_u32(&header);
		struct cursor rest = bytes;

		cursor_take(&rest, header_size + at);
		*sections[i] = cursor_slice(&rest, size);
		end = MAX(end, at + size);
		total += size;
	}
	/* A longer header may have sections that are not known here. */
	if (header.failed || total > end || header_size + end > BTF_MAX_BYTES ||
	    (total < end && header_size <= HEADER_WITH_LAYOUT_BYTES))
		return 0;
	return header_size + end;
}

size_t btf_length(struct cursor bytes)
{
	return read_header(bytes, &(struct btf){ 0 });
}

bool btf_init(struct btf *btf, struct cursor bytes)
{
	*btf = (struct btf){ 0 };

	const size_t length = read_header(bytes, btf);

	if (!length || length > bytes.left)
		return false;
	for (struct cursor types = btf->types; types.left;) {
		uint32_t place = (uint32_t)(btf->types.left - types.left);
		struct type type = next_type(btf, &types);

		if (types.failed || !vec_push(&btf->places, place) ||
		    (type.kind == KIND_STRUCT && type.name &&
		     !vec_push(&btf->structures, (uint32_t)btf->places.len)) ||
		    btf->structures.len > MAX_STRUCTURES)
			return false;
	}
	return true;
}

void btf_deinit(struct btf *btf)
{
	vec_deinit(&btf->places);
	vec_deinit(&btf->structures);
}

static struct type without_qualifiers(const struct btf *btf, uint32_t id)
{
	struct type type = type_of(btf, id);

	for (int i = 0;
	     i < MAX_NESTING && (type.kind == KIND_TYPE_TAG ||
				 (type.kind >= KIND_TYPEDEF && type.kind <= KIND_RESTRICT));
	     i++)
		type = type_of(btf, type.size_or_target);
	return type;
}

struct field_search {
	const struct btf *btf;
	unsigned int visited;
	uint32_t offset;
};

/* NOLINTNEXTLINE(misc-no-recursion): bounded by depth */
static bool find_field(struct field_search *search, uint32_t id, const char *path, int depth)
{
	struct type type = without_qualifiers(search->btf, id);
	size_t length = strcspn(path, ".");

	if ((type.kind != KIND_STRUCT && type.kind != KIND_UNION) || depth > MAX_NESTING)
		return false;
	while (type.items.left && search->visited++ < MAX_MEMBERS_VISITED) {
		uint32_t name = cursor_u32(&type.items);
		uint32_t inner = cursor_u32(&type.items);
		uint32_t bits = cursor_u32(&type.items) & (type.has_bit_sizes ? 0xffffff : ~0U);

		if (name ? is_named(search->btf, name, path, length) &&
				    (!path[length] ||
				     find_field(search, inner, path + length + 1, depth + 1))
			 : find_field(search, inner, path, depth + 1)) {
			search->offset += bits / 8;
			return true;
		}
	}
	return false;
}

bool btf_offset(const struct btf *btf, const char *path, uint32_t *offset)
{
	struct field_search search = { .btf = btf };
	size_t length = strcspn(path, ".");

	vec_each(id, &btf->structures) {
		if (is_named(btf, type_of(btf, *id).name, path, length) &&
		    find_field(&search, *id, path + length + 1, 0)) {
			*offset = search.offset;
			return true;
		}
	}
	return false;
}

bool btf_size(const struct btf *btf, const char *structure, uint32_t *size)
{
	vec_each(id, &btf->structures) {
		struct type type = type_of(btf, *id);

		if (is_named(btf, type.name, structure, strlen(structure))) {
			*size = type.size_or_target;
			return true;
		}
	}
	return false;
}

static bool find_item(const struct btf *btf, enum kind kind, const char *wanted, uint32_t *value)
{
	for (struct cursor types = btf->types; types.left;) {
		struct type type = next_type(btf, &types);

		while (type.kind == kind && type.items.left) {
			struct cursor item = cursor_slice(&type.items, tails[kind].each);
			uint32_t name = cursor_u32(&item);

			if (kind == KIND_SECTION)
				name = type_of(btf, name).name;
			if (is_named(btf, name, wanted, strlen(wanted))) {
				*value = cursor_u32(&item);
				return true;
			}
		}
	}
	return false;
}

bool btf_constant(const struct btf *btf, const char *name, uint32_t *value)
{
	return find_item(btf, KIND_ENUM, name, value);
}

bool btf_variable(const struct btf *btf, const char *name, uint32_t *offset)
{
	return find_item(btf, KIND_SECTION, name, offset);
}
