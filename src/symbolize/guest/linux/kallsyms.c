/*
 * The parts, in the order that scripts/kallsyms.c writes them:
 *
 *	[offsets, base]  count  names  markers  [name order]  tokens  token index  [offsets, base]
 *
 * Names are strings of token numbers, and a marker gives the place of every 256th. Markers have 8
 * bytes before Linux 4.20, and 4 since. Before 4.6 there are whole addresses in place of the
 *offsets and the base. Releases also differ in where the offsets are and in what they mean, so each
 *way is tried until the addresses fit.
 */
#include "kallsyms.h"

#include "kernel/kernel_file.h"
#include "kernel/symbol_lines.h"

#define TOKENS 256
#define NAMES_PER_MARKER 256
#define MIN_MARKERS 4
#define MAX_SYMBOLS (1U << 21)
#define MAX_NAME_BYTES 512
#define MAX_BLOCK_BYTES (NAMES_PER_MARKER * (MAX_NAME_BYTES + 2))
#define MAX_NAMES_BYTES (64U << 20)
#define MAX_KERNEL_BYTES (128U << 20)
/* Of each kind of candidate, so that memory full of near misses costs little. */
#define MAX_TRIES 32

/* Every digit is in some name, so each is its own token. */
static const char digit_tokens[] = { '0', 0, '1', 0, '2', 0, '3', 0, '4', 0,
				     '5', 0, '6', 0, '7', 0, '8', 0, '9', 0 };

/* The places are offsets into bytes. */
struct kallsyms_search {
	struct cursor bytes;
	uint64_t address;
	size_t count_at, names_at, tokens_at, index_end;
	size_t marker_bytes;
	uint32_t count;
	unsigned int walks;
	struct {
		const char *text;
		size_t length;
	} tokens[TOKENS];
};

enum encoding {
	ABSOLUTE_PER_CPU, /* positive: an address; negative: back from the base */
	FROM_BASE,
	FROM_ITSELF,
	WHOLE_ADDRESS,
};

static struct cursor from(const struct kallsyms_search *search, uint64_t offset)
{
	struct cursor cursor = search->bytes;

	cursor_take(&cursor, offset);
	return cursor;
}

static uint32_t u32_at(const struct kallsyms_search *search, uint64_t offset)
{
	struct cursor cursor = from(search, offset);

	return cursor_u32(&cursor);
}

static uint64_t marker_at(const struct kallsyms_search *search, size_t markers_at, size_t index)
{
	struct cursor cursor = from(search, markers_at + index * search->marker_bytes);

	return search->marker_bytes == 8 ? cursor_u64(&cursor) : cursor_u32(&cursor);
}

static size_t aligned(size_t offset, size_t to)
{
	return (offset + to - 1) & ~(to - 1);
}

static bool read_token_index(struct kallsyms_search *search, size_t digits_at, size_t index_at)
{
	struct cursor index = from(search, index_at);
	struct cursor zero_digit = from(search, index_at + 2 * (size_t)'0');

	search->tokens_at = digits_at - cursor_u16(&zero_digit);
	search->index_end = index_at + 2 * (size_t)TOKENS;

	struct cursor text = from(search, search->tokens_at);
	size_t expected = 0;

	for (size_t i = 0; i < TOKENS; i++) {
		if (cursor_u16(&index) != expected)
			return false;
		search->tokens[i].text = cursor_string(&text);
		search->tokens[i].length = strlen(search->tokens[i].text);
		expected += search->tokens[i].length + 1;
	}
	return !index.failed && !text.failed;
}

static bool read_tokens(struct kallsyms_search *search, size_t digits_at)
{
	struct cursor text = from(search, digits_at);

	text.left = MIN(text.left, UINT16_MAX);
	for (size_t i = '0'; i < TOKENS; i++)
		cursor_string(&text);
	if (text.failed)
		return false;

	size_t end = (size_t)(text.at - search->bytes.at);

	return read_token_index(search, digits_at, aligned(end, 8)) ||
	       read_token_index(search, digits_at, aligned(end, 4));
}

/* A length of 128 or more takes two bytes. */
static struct cursor next_name(struct cursor *names)
{
	size_t length = cursor_u8(names);

	if (length & 0x80)
		length = (length & 0x7f) | (size_t)cursor_u8(names) << 7;
	return cursor_slice(names, length);
}

static bool names_fit_markers(struct kallsyms_search *search, size_t markers_at)
{
	struct cursor names = from(search, search->names_at);
	size_t size = markers_at - search->names_at;

	search->walks++;
	names = cursor_slice(&names, size);
	for (uint32_t i = 0; i < search->count; i++)
		if ((i % NAMES_PER_MARKER == 0 &&
		     marker_at(search, markers_at, i / NAMES_PER_MARKER) != size - names.left) ||
		    !next_name(&names).left)
			return false;
	return names.left < 8;
}

static size_t count_markers(const struct kallsyms_search *search, size_t at)
{
	size_t count = 1;

	for (uint64_t last = 0; count < MAX_SYMBOLS / NAMES_PER_MARKER; count++) {
		uint64_t next = marker_at(search, at, count);

		if (next - last < 2 * NAMES_PER_MARKER || next - last > MAX_BLOCK_BYTES)
			break;
		last = next;
	}
	return count;
}

/* What follows the markers may pass for one more. */
static bool find_names(struct kallsyms_search *search, size_t markers_at, size_t markers)
{
	size_t known = marker_at(search, markers_at, markers - 2) & ~(size_t)3;

	for (size_t back = known + 8;
	     back <= MIN(markers_at, known + 2 * (size_t)MAX_BLOCK_BYTES) &&
	     search->walks < MAX_TRIES;
	     back += 4) {
		search->count_at = markers_at - back;
		search->count = u32_at(search, search->count_at);
		if (markers - ((size_t)search->count + NAMES_PER_MARKER - 1) / NAMES_PER_MARKER > 1)
			continue;
		search->names_at =
			search->count_at + (u32_at(search, search->count_at + 4) ? 4 : 8);
		if (names_fit_markers(search, markers_at))
			return true;
	}
	return false;
}

static bool find_markers(struct kallsyms_search *search)
{
	size_t end = search->tokens_at & ~(size_t)3;
	unsigned int tries = 0;

	for (size_t back = 4; back <= MIN(end, 4 * (size_t)MAX_SYMBOLS) && tries < MAX_TRIES;
	     back += 4) {
		if (u32_at(search, end - back))
			continue;
		/* The first marker is 0, and the second is not. */
		search->marker_bytes = u32_at(search, end - back + 4) ? 4 : 8;

		const size_t markers = count_markers(search, end - back);

		if (markers < MIN_MARKERS)
			continue;
		if (find_names(search, end - back, markers))
			return true;
		tries++;
	}
	return false;
}

static bool expand_names(const struct kallsyms_search *search, struct kallsyms *table)
{
	struct cursor names = from(search, search->names_at);

	if (!vec_resize(&table->symbols, search->count))
		return false;
	vec_each(symbol, &table->symbols) {
		uint8_t *room = buffer_room(&table->names, MAX_NAME_BYTES + 2);
		size_t length = 0;

		if (!room || table->names.len > MAX_NAMES_BYTES)
			return false;
		for (struct cursor name = next_name(&names); name.left;) {
			uint8_t token = cursor_u8(&name);

			if (length + search->tokens[token].length > MAX_NAME_BYTES + 1)
				return false;
			memcpy(room + length, search->tokens[token].text,
			       search->tokens[token].length);
			length += search->tokens[token].length;
		}
		if (!length)
			return false;
		room[length] = '\0';
		symbol->name = (uint32_t)table->names.len;
		table->names.len += length + 1;
	}
	return true;
}

static bool read_addresses(const struct kallsyms_search *search, size_t offsets_at,
			   enum encoding encoding, struct kallsyms *table)
{
	struct cursor offsets = from(search, offsets_at);
	struct cursor after = from(search, aligned(offsets_at + 4 * (size_t)search->count, 8));
	uint64_t base = cursor_u64(&after);
	uint64_t place = search->address + offsets_at;
	uint64_t last = 0;

	vec_each(symbol, &table->symbols) {
		uint32_t offset = cursor_u32(&offsets);
		uint64_t extended = (uint64_t)(int64_t)(int32_t)offset;

		if (encoding == WHOLE_ADDRESS)
			symbol->address = offset | (uint64_t)cursor_u32(&offsets) << 32;
		else if (encoding == ABSOLUTE_PER_CPU)
			symbol->address = offset >> 31 ? base - 1 - extended : offset;
		else
			symbol->address = encoding == FROM_BASE ? base + offset : place + extended;
		if (symbol->address < last || offsets.failed)
			return false;
		last = symbol->address;
		place += 4;
	}

	/* The table lies after the code that it describes. */
	struct text_ranges text = kallsyms_text(table);
	uint64_t here = search->address + search->count_at;

	return is_linux_code(text.start) && text.start < text.end && text.end <= here &&
	       here - text.start < MAX_KERNEL_BYTES;
}

static bool find_addresses(const struct kallsyms_search *search, struct kallsyms *table)
{
	size_t before = search->count_at - 8 - aligned(4 * (size_t)search->count, 8);

	for (enum encoding encoding = ABSOLUTE_PER_CPU; encoding <= FROM_ITSELF; encoding++)
		if (read_addresses(search, before, encoding, table) ||
		    read_addresses(search, search->index_end, encoding, table))
			return true;
	return read_addresses(search, search->count_at - 8 * (size_t)search->count, WHOLE_ADDRESS,
			      table);
}

static bool next_tokens(struct kallsyms_search *search, size_t *at)
{
	for (unsigned int tries = 0; tries < MAX_TRIES && *at < search->bytes.left; tries++) {
		const uint8_t *hit = memmem(search->bytes.at + *at, search->bytes.left - *at,
					    digit_tokens, sizeof(digit_tokens));

		if (!hit)
			break;
		*at = (size_t)(hit - search->bytes.at) + 1;
		if (read_tokens(search, *at - 1))
			return true;
	}
	return false;
}

bool kallsyms_may_be_in(struct cursor bytes)
{
	return next_tokens(&(struct kallsyms_search){ .bytes = bytes }, &(size_t){ 0 });
}

bool kallsyms_decode(struct kallsyms *table, struct cursor bytes, uint64_t address)
{
	struct kallsyms_search search = { .bytes = bytes, .address = address };
	size_t at = 0;

	for (unsigned int tries = 0; tries < 4 && next_tokens(&search, &at); tries++) {
		if (find_markers(&search) && expand_names(&search, table) &&
		    find_addresses(&search, table))
			return true;
		kallsyms_deinit(table);
	}
	return false;
}

struct error *kallsyms_add(struct kallsyms *table, uint64_t address, char type, const char *name)
{
	struct kallsym symbol = { address, (uint32_t)table->names.len };

	if (table->symbols.len >= MAX_SYMBOLS || table->names.len > MAX_NAMES_BYTES)
		return error_new("it has more symbols than any kernel");
	buffer_append(&table->names, &type, 1);
	buffer_append(&table->names, name, strlen(name) + 1);
	TRY_ALLOC(!table->names.failed && vec_push(&table->symbols, symbol));
	return NULL;
}

bool kallsyms_find(const struct kallsyms *table, const char *name, uint64_t *address)
{
	vec_each(symbol, &table->symbols) {
		const char *found = (const char *)table->names.data + symbol->name + 1;

		if (found[0] == name[0] && strcmp(found, name) == 0) {
			*address = symbol->address;
			return true;
		}
	}
	return false;
}

uint64_t kallsyms_address(const struct kallsyms *table, const char *name)
{
	uint64_t address;

	return kallsyms_find(table, name, &address) ? address : 0;
}

struct text_ranges kallsyms_text(const struct kallsyms *table)
{
	struct text_ranges text = { kallsyms_address(table, "_stext"),
				    kallsyms_address(table, "_etext"),
				    kallsyms_address(table, "_sinittext"),
				    kallsyms_address(table, "_einittext") };

	if (text.init_start < text.end || text.init_end < text.init_start)
		text.init_start = text.init_end = 0;
	return text;
}

struct error *kallsyms_functions(const struct kallsyms *table, struct symtab *functions)
{
	struct text_ranges text = kallsyms_text(table);

	vec_each(symbol, &table->symbols) {
		const char *name = (const char *)table->names.data + symbol->name;
		struct symbol_line line = { .address = symbol->address,
					    .type = name[0],
					    .name = name + 1 };

		if (text_ranges_have(&text, line.address))
			TRY(symbol_line_add(functions, &line,
					    line.address < text.end ? text.end : text.init_end));
	}
	symtab_finish(functions, true);
	return NULL;
}

void kallsyms_deinit(struct kallsyms *table)
{
	vec_deinit(&table->symbols);
	buffer_deinit(&table->names);
	*table = (struct kallsyms){ 0 };
}
