/* Indexes DWARF by address: units, line rows and inlined calls. */
#include "line_index.h"

#include <dwarf.h>
#include <string.h>

#include <xprof/base/intern.h>
#include <xprof/base/map.h>

#include "die_origin.h"
#include "dwarf_package.h"
#include "ranges.h"
#include "relocate.h"

#define NESTING_MAX 512

/* A function's code, or a copy of it that was inlined. */
struct function_scope {
	Dwarf_Die die;
	uint32_t inlined_in; /* a lower id; 0 for a physical function */
	uint32_t depth;
};

struct unit {
	Dwarf_Die die;
	bool is_read;
	struct packaged_unit packaged;
	const char *lacking; /* the name of its .dwo file, if it is split and was not found */
	VEC(struct function_scope) scopes; /* id - 1 is the index */
	struct ranges ranges;		   /* of the scopes */
};

struct line_index {
	const struct elf_file *debug, *package;
	Dwarf *dwarf, *alt;
	uint64_t bias;
	bool may_open_more, lacks_units;
	VEC(struct unit) units; /* id - 1 is the index */
	struct ranges ranges;	/* of the units */
	struct map chains;	/* by address: its first place, and the count */
	VEC(struct source_place) places;
	struct intern paths;
	struct buffer path;
};

static struct error *begin_dwarf(const struct elf_file *file, Dwarf **out)
{
	GElf_Shdr header;

	/* This decompresses them, which libdw cannot do for zstd. */
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);)
		if (strncmp(elf_file_section_name(file, &header), ".debug_", 7) == 0)
			elf_file_section_data(file, at);
	if (file->is_relocatable && elf_file_has_section(file, ".rela.debug_info"))
		TRY(relocate_debug_sections(file));
	*out = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	return *out ? NULL : error_new("its debug information is unreadable: %s", dwarf_errmsg(-1));
}

struct error *line_index_create(const struct elf_file *debug, const struct elf_file *alt,
				const struct elf_file *package, bool may_open_more,
				struct line_index **out)
{
	CLEANUP(line_index_destroyp) struct line_index *index = calloc(1, sizeof(*index));
	struct unit unit = { 0 };
	uint8_t type;

	TRY_ALLOC(index);
	index->debug = debug;
	index->package = package;
	index->bias = debug->is_relocatable ? RELOCATED_TEXT : 0;
	index->may_open_more = may_open_more;
	TRY(begin_dwarf(debug, &index->dwarf));
	if (alt->elf) {
		TRY(begin_dwarf(alt, &index->alt));
		dwarf_setalt(index->dwarf, index->alt);
	}
	for (Dwarf_CU *at = NULL;
	     dwarf_get_units(index->dwarf, at, &at, NULL, &type, &unit.die, NULL) == 0;) {
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		TRY_ALLOC(vec_push(&index->units, unit));
		TRY(ranges_add(&index->ranges, &unit.die, (uint32_t)index->units.len, 0));
	}
	ranges_finish(&index->ranges);
	*out = TAKE(index);
	return NULL;
}

void line_index_destroy(struct line_index *index)
{
	if (!index)
		return;
	vec_each(unit, &index->units) {
		packaged_unit_deinit(&unit->packaged);
		vec_deinit(&unit->scopes);
		vec_deinit(&unit->ranges.all);
	}
	vec_deinit(&index->units);
	vec_deinit(&index->ranges.all);
	map_deinit(&index->chains);
	vec_deinit(&index->places);
	intern_deinit(&index->paths);
	buffer_deinit(&index->path);
	dwarf_end(index->dwarf);
	dwarf_end(index->alt);
	free(index);
}

/* *scope comes in as the one around the DIE, and goes out as the one around its children. */
static struct error *visit(struct unit *unit, Dwarf_Die *die, uint32_t *scope)
{
	int tag = dwarf_tag(die);
	struct function_scope found = { .die = *die };

	if (tag == DW_TAG_inlined_subroutine && *scope) {
		found.inlined_in = *scope;
		found.depth = unit->scopes.data[*scope - 1].depth + 1;
	} else if (tag != DW_TAG_subprogram) {
		return NULL;
	}

	size_t before = unit->ranges.all.len;

	TRY(ranges_add(&unit->ranges, die, (uint32_t)unit->scopes.len + 1, found.depth));
	*scope = 0;

	/* What is inlined in a function that the linker dropped has addresses of no meaning. */
	if (unit->ranges.all.len == before && !found.inlined_in)
		return NULL;
	TRY_ALLOC(vec_push(&unit->scopes, found));
	*scope = (uint32_t)unit->scopes.len;
	return NULL;
}

static struct error *read_scopes(struct unit *unit, Dwarf_Die *root)
{
	struct {
		Dwarf_Die die;
		uint32_t around;
	} path[NESTING_MAX];
	size_t depth = dwarf_child(root, &path[0].die) == 0;

	for (path[0].around = 0; depth;) {
		Dwarf_Die *die = &path[depth - 1].die;
		uint32_t scope = path[depth - 1].around;

		TRY(visit(unit, die, &scope));
		if (depth < NESTING_MAX && dwarf_child(die, &path[depth].die) == 0) {
			path[depth++].around = scope;
			continue;
		}
		while (depth && dwarf_siblingof(&path[depth - 1].die, &path[depth - 1].die) != 0)
			depth--;
	}
	return NULL;
}

/* The entry whose children are a unit's functions: for a skeleton, one in another file. */
static Dwarf_Die find_root(struct line_index *index, struct unit *unit)
{
	Dwarf_Attribute name;
	Dwarf_Die split;
	uint8_t type;

	if (dwarf_cu_info(unit->die.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) != 0 ||
	    type != DW_UT_skeleton)
		return unit->die;
	if (packaged_unit_open(&unit->packaged, index->package, index->debug, &unit->die))
		return unit->packaged.die;
	if (index->may_open_more &&
	    dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) == 0 &&
	    split.addr)
		return split;
	unit->lacking =
		dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &name)
					 ?: dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &name));
	index->lacks_units = true;
	return unit->die;
}

static struct error *read_unit(struct line_index *index, struct unit *unit)
{
	Dwarf_Die root = find_root(index, unit);

	unit->is_read = true;

	struct error *error = read_scopes(unit, &root);

	ranges_finish(&unit->ranges);
	return error;
}

/* Drops "." and folds "..", so that one file reached by two paths is one file. */
static void append_components(struct buffer *path, const char *text)
{
	for (size_t size; *text; text += size + (text[size] == '/')) {
		const uint8_t *slash = path->len ? memrchr(path->data, '/', path->len) : NULL;

		size = strcspn(text, "/");
		if (size == 2 && strncmp(text, "..", 2) == 0 && slash &&
		    !(slash + 3 == path->data + path->len && memcmp(slash, "/..", 3) == 0)) {
			path->len = (size_t)(slash - path->data);
		} else if (size > 1 || (size && *text != '.')) {
			buffer_append(path, "/", 1);
			buffer_append(path, text, size);
		}
	}
}

static struct error *set_line(struct line_index *index, struct unit *unit, const char *file,
			      uint64_t line, struct source_place *place)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));

	if (!file || !*file || !line || line > UINT32_MAX)
		return NULL;

	/* libdw has already put the unit's folder before some relative names. */
	if (*file == '/' || !folder || strncmp(file, folder, strlen(folder)) == 0)
		folder = "";
	index->path.len = 0;
	append_components(&index->path, folder);
	append_components(&index->path, file);

	const char *path = buffer_string(&index->path);
	bool is_relative = *path && *(*folder ? folder : file) != '/';
	uint32_t id = intern_add_string(&index->paths, path + is_relative);

	TRY_ALLOC(id && !index->path.failed);
	place->file = intern_get(&index->paths, id);
	place->line = (uint32_t)line;
	return NULL;
}

static const char *function_name(Dwarf_Die *die)
{
	static const unsigned int names[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					      DW_AT_name };
	Dwarf_Attribute attribute;
	const char *name = NULL;

	for (size_t i = 0; !name && i < ARRAY_LEN(names); i++)
		name = dwarf_formstring(die_origin_attribute(die, names[i], &attribute));
	return name;
}

static struct error *find_call(struct line_index *index, struct unit *unit, Dwarf_Die *inlined,
			       struct source_place *place)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
	    dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
		return NULL;
	return set_line(index, unit, dwarf_filesrc(files, file, NULL, NULL), line, place);
}

/*
 * libdw's dwarf_decl_file aborts on split DWARF. The index is into the attribute's own unit, for
 * which in a package the skeleton stands.
 */
static const char *declaring_file(const struct unit *unit, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die owner = unit->die;
	Dwarf_Files *files;
	Dwarf_Word file;

	if (dwarf_formudata(die_origin_attribute(die, DW_AT_decl_file, &attribute), &file) != 0 ||
	    (attribute.cu != unit->packaged.die.cu &&
	     !dwarf_cu_die(attribute.cu, &owner, NULL, NULL, NULL, NULL, NULL, NULL)) ||
	    dwarf_getsrcfiles(&owner, &files, NULL) != 0)
		return NULL;
	return dwarf_filesrc(files, file, NULL, NULL);
}

/* 0 if it is not known. */
static int declaring_line(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word line;

	if (dwarf_formudata(die_origin_attribute(die, DW_AT_decl_line, &attribute), &line) != 0)
		return 0;
	return line <= INT32_MAX ? (int)line : 0;
}

/* An inlined function has no address by which to tell it from another of its name. */
static struct error *find_declaration(struct line_index *index, struct unit *unit,
				      Dwarf_Die *inlined, struct source_place *place)
{
	const char *file = declaring_file(unit, inlined);
	const int line = declaring_line(inlined);

	if (!file || !line)
		return NULL;
	index->path.len = 0;
	buffer_printf(&index->path, "%s:%d", basename(file), line);

	uint32_t id = intern_add_string(&index->paths, buffer_string(&index->path));

	TRY_ALLOC(id && !index->path.failed);
	place->declared_at = intern_get(&index->paths, id);
	return NULL;
}

/* Adds at least one place. */
static struct error *add_chain(struct line_index *index, uint64_t address)
{
	uint32_t unit_id = ranges_find(&index->ranges, address);
	struct source_place place = { 0 };

	if (!unit_id) {
		TRY_ALLOC(vec_push(&index->places, place));
		return NULL;
	}

	struct unit *unit = &index->units.data[unit_id - 1];
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
	int line;

	if (!unit->is_read)
		TRY(read_unit(index, unit));

	/* libdw mixes the rows of dropped code with those of the code that is really there. */
	if (row && address >= unit->ranges.discarded_end && dwarf_lineno(row, &line) == 0)
		TRY(set_line(index, unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)line, &place));
	for (uint32_t id = ranges_find(&unit->ranges, address);;) {
		struct function_scope *scope = id ? &unit->scopes.data[id - 1] : NULL;

		place.function = scope ? function_name(&scope->die) : NULL;
		if (scope && scope->inlined_in)
			TRY(find_declaration(index, unit, &scope->die, &place));
		TRY_ALLOC(vec_push(&index->places, place));
		if (!scope || !scope->inlined_in)
			return NULL;
		place = (struct source_place){ 0 };
		TRY(find_call(index, unit, &scope->die, &place));
		id = scope->inlined_in;
	}
}

struct error *line_index_find(struct line_index *index, uint64_t address, struct source_chain *out)
{
	uint64_t chain = map_get(&index->chains, address);

	if (!chain) {
		size_t first = index->places.len;

		TRY(add_chain(index, address + index->bias));
		chain = pair_key((uint32_t)first, (uint32_t)(index->places.len - first));
		TRY_ALLOC(index->places.len < UINT32_MAX &&
			  map_put(&index->chains, address, chain));
	}
	*out = (struct source_chain){ .places = &index->places.data[chain >> 32],
				      .count = (uint32_t)chain };
	if (!out->places->file)
		out->why_missing.code = NO_LINE_NOT_COVERED;

	const uint32_t unit =
		index->lacks_units ? ranges_find(&index->ranges, address + index->bias) : 0;

	if (unit && index->units.data[unit - 1].lacking)
		out->why_no_inlines =
			(struct reason){ .code = NO_LINE_SPLIT_DWARF,
					 .path = index->units.data[unit - 1].lacking };
	return NULL;
}

bool line_index_digest(struct line_index *index, const struct elf_file *debug, uint64_t address,
		       const char *path, uint8_t digest[DIGEST_BYTES])
{
	uint32_t id = ranges_find(&index->ranges, address + index->bias);
	struct unit *unit = id ? &index->units.data[id - 1] : NULL;
	GElf_Shdr header;
	const Elf_Data *data =
		elf_file_section_data(debug, elf_file_section(debug, ".debug_line", &header));
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word offset;
	size_t count;

	if (!unit || !data || dwarf_getsrcfiles(&unit->die, &files, &count) != 0 ||
	    dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) != 0)
		return false;

	struct cursor table = cursor_over(data->d_buf, data->d_size);

	cursor_take(&table, offset);
	for (size_t i = 0; i < count; i++) {
		struct source_place place = { 0 };
		AUTO_ERROR struct error *error =
			set_line(index, unit, dwarf_filesrc(files, i, NULL, NULL), 1, &place);

		if (!error && place.file == path)
			return line_table_digest(table, i, digest);
	}
	return false;
}

struct mark_search {
	struct line_index *index;
	struct unit *unit;
	const char *path;
	struct map paths; /* the index's, by libdw's */
	source_mark_vec *marks;
};

static void mark_search_deinit(struct mark_search *search)
{
	map_deinit(&search->paths);
}

static struct error *add_mark(struct mark_search *search, const char *file, int line, int column,
			      const char *function)
{
	if (!file || !*file || line <= 0 || column < 0)
		return NULL;

	struct source_place place = { .file = map_get_pointer(&search->paths, (uintptr_t)file) };

	if (!place.file) {
		TRY(set_line(search->index, search->unit, file, 1, &place));
		TRY_ALLOC(map_put_pointer(&search->paths, (uintptr_t)file, place.file));
	}
	if (place.file == search->path)
		TRY_ALLOC(vec_push(
			search->marks,
			(struct source_mark){ (uint32_t)line, (uint32_t)column, function }));
	return NULL;
}

struct error *line_index_marks(struct line_index *index, uint64_t address, const char *path,
			       source_mark_vec *marks)
{
	uint32_t id = ranges_find(&index->ranges, address + index->bias);
	struct unit *unit = id ? &index->units.data[id - 1] : NULL;
	CLEANUP(mark_search_deinit)
	struct mark_search search = { .index = index, .unit = unit, .path = path, .marks = marks };
	Dwarf_Attribute attribute;
	Dwarf_Lines *rows;
	size_t count;
	int line, column;

	if (!unit || dwarf_getsrclines(&unit->die, &rows, &count) != 0)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		bool is_end;

		if (dwarf_lineendsequence(row, &is_end) == 0 && !is_end &&
		    dwarf_lineno(row, &line) == 0 && dwarf_linecol(row, &column) == 0)
			TRY(add_mark(&search, dwarf_linesrc(row, NULL, NULL), line, column, NULL));
	}
	/* libdw cannot give the file of a declaration in split DWARF. */
	vec_each(scope, &unit->scopes)
		if (scope->die.cu == unit->die.cu &&
		    !die_origin_attribute(&scope->die, DW_AT_artificial, &attribute))
			TRY(add_mark(&search, declaring_file(unit, &scope->die),
				     declaring_line(&scope->die), 0,
				     dwarf_formstring(die_origin_attribute(&scope->die, DW_AT_name,
									   &attribute))));
	return NULL;
}
