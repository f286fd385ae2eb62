/* Parses Go's table of functions: its header, its index, and each function's record and values. */
#include "table.h"

#define HEADER_WORDS 8
#define TABLE_MAX_BYTES (UINT64_C(1) << 30)
#define MAX_FUNCTIONS (4U << 20)
#define INLINE_INDEXES 2 /* PCDATA_InlTreeIndex */
#define INLINE_TREE 3	 /* FUNCDATA_InlTree */

static enum go_version version_of(uint32_t magic)
{
	switch (magic) {
	case 0xfffffffb:
		return GO_1_2;
	case 0xfffffffa:
		return GO_1_16;
	case 0xfffffff0:
		return GO_1_18;
	case 0xfffffff1:
		return GO_1_20;
	default:
		return GO_NONE;
	}
}

/* Of an address or an offset, in the index and at the start of a function's record. */
static uint32_t field_size(const struct go_table *table)
{
	return table->version >= GO_1_18 ? sizeof(uint32_t) : table->word_size;
}

static bool read_number(const struct go_table *table, uint64_t offset, uint32_t size,
			uint64_t *value)
{
	*value = 0;
	return file_reader_read(&table->reader, offset, value, size);
}

/* The index has a start and a record for each function, and then the end of the last. */
static bool read_index(const struct go_table *table, uint64_t field, uint64_t *value)
{
	return read_number(table, table->index + field * field_size(table), field_size(table),
			   value);
}

static bool read_start(const struct go_table *table, uint32_t index, uint64_t *address)
{
	const bool is_there = read_index(table, 2 * (uint64_t)index, address);

	*address += table->text;
	return is_there;
}

static void place_parts(struct go_table *table, struct cursor *header)
{
	uint64_t *const parts[] = { &table->names, &table->units, &table->files, &table->values,
				    &table->index };

	if (table->version == GO_1_2) {
		table->names = table->files = table->values = table->functions = table->header;
		table->index = table->header + 8 + table->word_size;
		return;
	}
	cursor_word(header, table->word_size); /* the number of files */
	if (table->version >= GO_1_18) {
		const uint64_t text = cursor_word(header, table->word_size);

		table->text = table->text ?: text;
	}
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		const uint64_t offset = cursor_word(header, table->word_size);

		if (offset > TABLE_MAX_BYTES)
			cursor_fail(header);
		*parts[i] = table->header + offset;
	}
	table->functions = table->index;
}

bool go_table_init(struct go_table *table, const struct sparse_elf *elf, uint64_t address,
		   uint64_t text)
{
	uint8_t room[8 + HEADER_WORDS * sizeof(uint64_t)];
	struct cursor header = sparse_elf_cursor(elf, address, room, sizeof(room));
	struct go_table found = { .version = version_of(cursor_u32(&header)),
				  .reader = elf->reader,
				  .address = address,
				  .header = sparse_elf_offset(elf, address) };
	const uint16_t padding = cursor_u16(&header);

	found.text = found.version >= GO_1_18 ? text : 0;
	found.instruction_unit = cursor_u8(&header);
	found.word_size = cursor_u8(&header);
	if (!found.version || padding || !found.instruction_unit ||
	    found.word_size != elf->word_size)
		return false;

	const uint64_t count = cursor_word(&header, found.word_size);
	uint64_t first;

	found.function_count = (uint32_t)count;
	place_parts(&found, &header);
	/* Where the header has no address of the text, it is the runtime's to say. */
	if (header.failed || !count || count > MAX_FUNCTIONS ||
	    (found.version >= GO_1_18 && !found.text) || !read_start(&found, 0, &first))
		return false;

	const GElf_Phdr *code = sparse_elf_segment_at(elf, first);

	if (!code || !(code->p_flags & PF_X))
		return false;
	*table = found;
	return true;
}

void go_table_deinit(struct go_table *table)
{
	free(table->copy);
	*table = (struct go_table){ 0 };
}

bool go_table_detach(struct go_table *table, uint64_t size)
{
	uint64_t *const parts[] = { &table->names, &table->units,     &table->files, &table->values,
				    &table->index, &table->functions, &table->header };

	size = MIN(MIN(size, table->reader.size - table->header), TABLE_MAX_BYTES);

	AUTO_FREE void *copy = malloc(size);

	if (!copy || !file_reader_read(&table->reader, table->header, copy, size))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		*parts[i] -= table->header;
	table->reader = file_reader_over(copy, size);
	table->copy = TAKE(copy);
	return true;
}

/* Offsets follow the record: of its further tables of values, and then of its other data. */
static void read_inlining(const struct go_table *table, uint64_t offsets, uint64_t tables,
			  uint8_t others, struct go_function *function)
{
	const uint32_t size = sizeof(uint32_t);
	uint64_t indexes, tree;

	if (tables <= INLINE_INDEXES || others <= INLINE_TREE ||
	    !read_number(table, offsets + INLINE_INDEXES * size, size, &indexes) ||
	    !read_number(table, offsets + (tables + INLINE_TREE) * size, size, &tree))
		return;
	function->inline_indexes = (uint32_t)indexes;
	function->inline_tree = (uint32_t)tree;
}

bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *function)
{
	static const uint8_t words[] = {
		[GO_1_2] = 7, [GO_1_16] = 9, [GO_1_18] = 9, [GO_1_20] = 10
	};
	const size_t size = field_size(table) + words[table->version] * sizeof(uint32_t);
	uint8_t room[sizeof(uint64_t) + 10 * sizeof(uint32_t)];
	uint64_t offset;

	*function = (struct go_function){ .inline_tree = UINT32_MAX };
	if (!read_start(table, index, &function->start) ||
	    !read_start(table, index + 1, &function->end) ||
	    !read_index(table, 2 * (uint64_t)index + 1, &offset) || offset > TABLE_MAX_BYTES)
		return false;

	struct cursor record =
		file_reader_cursor(&table->reader, table->functions + offset, room, size);
	const uint64_t start = table->text + cursor_word(&record, field_size(table));

	function->name = cursor_u32(&record);
	cursor_u64(&record); /* the size of its arguments, and where it runs deferred calls */
	function->frame_sizes = cursor_u32(&record);
	function->files = cursor_u32(&record);
	function->lines = cursor_u32(&record);

	const uint32_t tables = cursor_u32(&record);

	if (table->version >= GO_1_16) {
		function->unit = cursor_u32(&record);
		cursor_take(&record, record.left - 3); /* its first line, and its kind */
		function->flags = cursor_u8(&record);
		cursor_u8(&record);
	}
	if (table->version >= GO_1_18)
		read_inlining(table, table->functions + offset + size, tables, cursor_u8(&record),
			      function);
	return !record.failed && start == function->start && function->start < function->end;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
	uint32_t low = 0, high = table->function_count;

	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;
		uint64_t start;

		if (!read_start(table, middle, &start))
			return false;
		if (start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && go_table_function(table, low - 1, function) && address < function->end;
}

bool go_table_name(const struct go_table *table, uint32_t name, struct buffer *text)
{
	return file_reader_string(&table->reader, table->names + name,
				  table->version == GO_1_2 ? UINT64_MAX : table->units, text) &&
	       text->len;
}

bool go_table_file(const struct go_table *table, const struct go_function *function, int32_t number,
		   struct buffer *text)
{
	const uint32_t size = sizeof(uint32_t);
	uint64_t list = table->units + (uint64_t)function->unit * size, name;

	/* There was one list for all units, whose offset followed the index. */
	if (table->version == GO_1_2) {
		const uint64_t fields = 2 * (uint64_t)table->function_count + 1;

		if (!read_number(table, table->index + fields * table->word_size, size, &list))
			return false;
		list += table->header;
	}
	return number >= 0 && read_number(table, list + (uint64_t)number * size, size, &name) &&
	       file_reader_string(&table->reader, table->files + name,
				  table->version == GO_1_2 ? UINT64_MAX : table->values, text) &&
	       text->len;
}

/* Each run is a change of the value, with its sign in the lowest bit, and a length. */
bool go_table_value(const struct go_table *table, const struct go_function *function,
		    uint32_t values, uint64_t address, size_t max_runs, struct go_run *run)
{
	struct file_stream stream = { .reader = &table->reader, .offset = table->values + values };
	uint64_t start = function->start;
	uint32_t value = UINT32_MAX;

	for (size_t runs = 0; values && runs < max_runs; runs++) {
		const uint32_t change = file_stream_varint(&stream);

		if (!change && runs)
			break;

		const uint64_t size =
			(uint64_t)file_stream_varint(&stream) * table->instruction_unit;

		if (stream.failed)
			break;
		value += change >> 1 ^ -(change & 1);
		if (address - start < size) {
			*run = (struct go_run){ start, start + size, (int32_t)value };
			return true;
		}
		start += size;
	}
	return false;
}

struct error *go_table_symbols(const struct go_table *table, struct symtab *symbols)
{
	AUTO_BUFFER struct buffer name = { 0 };
	struct go_function function;

	for (uint32_t i = 0; i < table->function_count; i++) {
		if (!go_table_function(table, i, &function) ||
		    !go_table_name(table, function.name, &name))
			continue;
		TRY(symtab_add(symbols,
			       (struct symtab_entry){ .start = function.start,
						      .end = function.end,
						      .binding = BINDING_GLOBAL,
						      .sized = true },
			       (const char *)name.data, name.len));
	}
	return NULL;
}
