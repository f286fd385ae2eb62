/* Reads a Go function's tables of files and lines, and its tree of inlined calls. */
#include "lines.h"

#include <xprof/base/intern.h>

#include "locate.h"

#define MAX_RUNS (1U << 20)
#define MAX_INLINED 256
#define MAX_MARKS 1024
/* The words of moduledata among which releases of Go have the start of those trees. */
#define FIRST_TREES_WORD 38
#define LAST_TREES_WORD 46
#define TREES_CHECKED 32

struct go_lines {
	struct go_table table;
	struct sparse_elf elf;
	uint64_t trees; /* 0 if unknown */
	VEC(struct source_place) places;
	struct intern strings;
	struct buffer text;
};

struct inlined_call {
	uint32_t name;
	uint64_t address; /* of an instruction that has the call's line */
};

/* -1 where the table has none. */
static int32_t value_at(const struct go_lines *lines, const struct go_function *function,
			uint32_t values, uint64_t address)
{
	struct go_run run;

	return go_table_value(&lines->table, function, values, address, MAX_RUNS, &run) ? run.value
											: -1;
}

/* False unless it gives the start of a name, and a call that comes earlier in the tree. */
static bool read_call(const struct go_lines *lines, const struct go_function *function,
		      int32_t index, struct inlined_call *call)
{
	const struct go_table *table = &lines->table;
	const bool is_short = table->version >= GO_1_20;
	uint8_t room[20], before;
	const size_t size = is_short ? 16 : sizeof(room);
	struct cursor node = sparse_elf_cursor(
		&lines->elf, lines->trees + function->inline_tree + (uint64_t)index * size, room,
		size);

	cursor_take(&node, is_short ? 4 : 12);
	call->name = cursor_u32(&node);
	call->address = function->start + cursor_u32(&node);
	return !node.failed && call->name && call->address < function->end &&
	       table->names + call->name < table->units &&
	       file_reader_read(&table->reader, table->names + call->name - 1, &before, 1) &&
	       !before &&
	       value_at(lines, function, function->inline_indexes, call->address) < index;
}

static bool trees_fit(const struct go_lines *lines)
{
	struct go_function function;
	struct inlined_call call;
	size_t checked = 0;

	for (uint32_t i = 0; i < lines->table.function_count && checked < TREES_CHECKED; i++) {
		if (!go_table_function(&lines->table, i, &function) ||
		    function.inline_tree == UINT32_MAX)
			continue;
		if (!read_call(lines, &function, 0, &call))
			return false;
		checked++;
	}
	return checked;
}

static void find_trees(struct go_lines *lines)
{
	const uint64_t module =
		lines->table.version >= GO_1_18 ? go_find_module(&lines->elf, &lines->table) : 0;

	for (uint32_t word = FIRST_TREES_WORD; module && word <= LAST_TREES_WORD; word++) {
		lines->trees = go_module_pointer(&lines->elf, module, word);
		if (lines->trees && trees_fit(lines))
			return;
	}
	lines->trees = 0;
}

struct error *go_lines_create(const struct elf_file *file, struct go_lines **out)
{
	CLEANUP(go_lines_destroyp) struct go_lines *lines = calloc(1, sizeof(*lines));

	TRY_ALLOC(lines);
	if (!go_table_load(&lines->table, file))
		return NULL;
	TRY(sparse_elf_init(&lines->elf, elf_file_reader(file)));
	find_trees(lines);
	*out = TAKE(lines);
	return NULL;
}

void go_lines_destroy(struct go_lines *lines)
{
	if (!lines)
		return;
	go_table_deinit(&lines->table);
	sparse_elf_deinit(&lines->elf);
	vec_deinit(&lines->places);
	intern_deinit(&lines->strings);
	buffer_deinit(&lines->text);
	free(lines);
}

static struct error *keep_text(struct go_lines *lines, const char **kept)
{
	const uint32_t id = intern_add_string(&lines->strings, buffer_string(&lines->text));

	TRY_ALLOC(id && !lines->text.failed);
	*kept = intern_get(&lines->strings, id);
	return NULL;
}

static struct error *add_place(struct go_lines *lines, const struct go_function *function,
			       uint64_t address, uint32_t name)
{
	const int32_t line = value_at(lines, function, function->lines, address);
	const int32_t file = value_at(lines, function, function->files, address);
	struct source_place place = { 0 };

	if (go_table_name(&lines->table, name, &lines->text))
		TRY(keep_text(lines, &place.function));
	if (line > 0 && go_table_file(&lines->table, function, file, &lines->text)) {
		TRY(keep_text(lines, &place.file));
		place.line = (uint32_t)line;
	}
	TRY_ALLOC(vec_push(&lines->places, place));
	return NULL;
}

static struct error *add_chain(struct go_lines *lines, const struct go_function *function,
			       uint64_t address)
{
	while (lines->trees && lines->places.len < MAX_INLINED) {
		const int32_t index = value_at(lines, function, function->inline_indexes, address);
		struct inlined_call call;

		if (index < 0 || !read_call(lines, function, index, &call))
			break;
		TRY(add_place(lines, function, address, call.name));
		address = call.address;
	}
	return add_place(lines, function, address, function->name);
}

struct error *go_lines_find(struct go_lines *lines, uint64_t address, struct source_chain *out)
{
	struct go_function function;

	lines->places.len = 0;
	if (go_table_find(&lines->table, address, &function))
		TRY(add_chain(lines, &function, address));
	else
		TRY_ALLOC(vec_push(&lines->places, (struct source_place){ 0 }));
	*out = (struct source_chain){ .places = lines->places.data, .count = lines->places.len };
	if (!out->places->file)
		out->why_missing.code = NO_LINE_NOT_COVERED;
	return NULL;
}

struct error *go_lines_marks(struct go_lines *lines, uint64_t address, const char *path,
			     source_mark_vec *marks)
{
	struct go_function function;
	struct go_run run;

	if (!go_table_find(&lines->table, address, &function))
		return NULL;
	address = function.start;
	for (size_t runs = 0;
	     runs < MAX_MARKS &&
	     go_table_value(&lines->table, &function, function.lines, address, MAX_RUNS, &run);
	     runs++, address = run.end)
		if (run.value > 0 &&
		    go_table_file(&lines->table, &function,
				  value_at(lines, &function, function.files, address),
				  &lines->text) &&
		    strcmp(buffer_string(&lines->text), path) == 0)
			TRY_ALLOC(vec_push(marks,
					   (struct source_mark){ .line = (uint32_t)run.value }));
	return NULL;
}
