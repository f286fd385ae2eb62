/* opreport's XML, in version 3 of OProfile's schema. A symbol's id is its id in the sheet. */
#include "heading.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

struct document {
	const struct sheet *sheet;
	FILE *to;
	u32_vec order;	    /* the symbols' items, by application and then by image */
	struct map symbols; /* those that are referred to */
	struct map details; /* by item: the id of its first address, plus one */
	uint64_t detail_count;
};

static void document_deinit(struct document *document)
{
	vec_deinit(&document->order);
	map_deinit(&document->symbols);
	map_deinit(&document->details);
}

static void put_attribute(const char *name, const char *value, FILE *to)
{
	AUTO_BUFFER struct buffer safe = { 0 };

	append_printable(&safe, value);
	fprintf(to, " %s=\"", name);
	for (const char *at = buffer_string(&safe), *start = at; *at; start = at) {
		const uint32_t code_point = utf8_next(&at);

		/* Only ASCII is written, and XML lacks two characters. */
		if (code_point >= 0x80 || strchr("<>&\"", *start))
			fprintf(to, "&#%u;", (code_point | 1) == 0xffff ? 0xfffd : code_point);
		else
			fputc(*start, to);
	}
	fputc('"', to);
}

/* Where the schema wants a name. */
static void put_token(const char *name, const char *value, FILE *to)
{
	fprintf(to, " %s=\"%s", name, isalpha((unsigned char)*value) ? "" : "_");
	for (; *value; value++)
		fputc(isalnum((unsigned char)*value) || *value == '-' ? *value : '_', to);
	fputc('"', to);
}

static void put_setup(const struct sheet *sheet, FILE *to)
{
	uint32_t events = 0;

	fputs("<setup>\n", to);
	if (sheet->columns.data[0].is_timer &&
	    sheet->columns.data[0].key.event ==
		    BY_ID(sheet->columns, sheet->columns.len)->key.event) {
		fputs("<timersetup/>\n</setup>\n", to);
		return;
	}
	vec_each(column, &sheet->columns) {
		const struct event_name name = event_name_split(column->key.event);

		if (!column_begins_event(sheet, column))
			continue;
		fprintf(to, "<eventsetup id=\"%u\"", events++);
		put_token("eventname", name.plain, to);
		fprintf(to, " unitmask=\"%" PRIu64 "\" setupcount=\"%" PRIu64 "\"/>\n",
			name.unit_mask, column_count(sheet, column));
	}
	fputs("</setup>\n", to);
}

static void put_class_name(const struct sheet *sheet, const struct column *column,
			   const char *attribute, FILE *to)
{
	fprintf(to, " %s=\"c%zu", attribute, (size_t)(column - sheet->columns.data));
	if (column->key.tgid != NO_NUMBER)
		fprintf(to, "-tgid%u", column->key.tgid);
	if (column->key.tid != NO_NUMBER)
		fprintf(to, "-tid%u", column->key.tid);
	fputc('"', to);
}

static void put_classes(const struct sheet *sheet, FILE *to)
{
	uint32_t events = 0;

	if (sheet->columns.len == 1)
		return;
	fputs("<classes>\n", to);
	vec_each(column, &sheet->columns) {
		events += column_begins_event(sheet, column);
		fputs("<class", to);
		put_class_name(sheet, column, "name", to);
		if (column->key.cpu != NO_NUMBER)
			fprintf(to, " cpu=\"%u\"", column->key.cpu);
		fprintf(to, " event=\"%u\"/>\n", events - 1);
	}
	fputs("</classes>\n", to);
}

/* The sums of some items. */
static void put_counts(const struct document *document, const uint32_t *items, size_t count)
{
	const struct sheet *sheet = document->sheet;

	vec_each(column, &sheet->columns) {
		uint64_t samples = 0;

		for (size_t i = 0; i < count; i++)
			samples += item_tally(sheet, items[i], column).samples;
		if (!samples && sheet->columns.len > 1)
			continue;
		fputs("<count", document->to);
		if (sheet->columns.len > 1)
			put_class_name(sheet, column, "class", document->to);
		fprintf(document->to, ">%" PRIu64 "</count>\n", samples);
	}
}

static struct error *open_symbol(struct document *document, uint32_t item)
{
	const uint32_t symbol = sheet_item(document->sheet, item)->key.symbol;

	fprintf(document->to, "<symbol idref=\"%u\"", symbol);
	TRY_ALLOC(map_put(&document->symbols, symbol, item));
	return NULL;
}

static void open_named(const struct document *document, const char *element, uint32_t binary)
{
	const struct binary *found = sheet_binary(document->sheet, binary);

	fprintf(document->to, "<%s", element);
	put_attribute("name", *found->path ? found->path : found->name, document->to);
	fputs(">\n", document->to);
}

static struct error *put_calls(struct document *document, uint32_t owner, enum item_kind kind)
{
	const struct sheet *sheet = document->sheet;
	const uint32_t group = find_group(sheet, owner, kind);
	const char *element = kind == ITEM_CALLERS ? "callers" : "callees";

	if (!group)
		return NULL;
	fprintf(document->to, "<%s>\n", element);
	vec_each(id, &sheet_item(sheet, group)->children) {
		if (!item_is_shown(sheet, *id, group))
			continue;
		open_named(document, "module", item_symbol(sheet, *id)->image);
		TRY(open_symbol(document, *id));
		fputs(sheet_item(sheet, *id)->key.kind == ITEM_SELF ? " self=\"true\">\n" : ">\n",
		      document->to);
		put_counts(document, id, 1);
		fputs("</symbol>\n</module>\n", document->to);
	}
	fprintf(document->to, "</%s>\n", element);
	return NULL;
}

static struct error *put_symbol(struct document *document, uint32_t item)
{
	const size_t addresses = sheet_item(document->sheet, item)->children.len;

	TRY(open_symbol(document, item));
	if (addresses) {
		TRY_ALLOC(map_put(&document->details, item, document->detail_count + 1));
		fprintf(document->to, " detaillo=\"%" PRIu64 "\" detailhi=\"%" PRIu64 "\"",
			document->detail_count, document->detail_count + addresses - 1);
		document->detail_count += addresses;
	}
	fputs(">\n", document->to);
	TRY(put_calls(document, item, ITEM_CALLERS));
	TRY(put_calls(document, item, ITEM_CALLEES));
	put_counts(document, &item, 1);
	fputs("</symbol>\n", document->to);
	return NULL;
}

/* An application's own image comes first. */
static uint64_t position_of(const struct sheet *sheet, uint32_t item)
{
	const uint32_t app = sheet_item(sheet, item)->key.app;
	const uint32_t image = item_symbol(sheet, item)->image;

	return pair_key(app, image == app ? 0 : image);
}

static int compare_positions(const void *left, const void *right, void *sheet)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(position_of(sheet, a), position_of(sheet, b))
		       ?: COMPARE(sheet_item(sheet, b)->weight, sheet_item(sheet, a)->weight)
				  ?: COMPARE(a, b);
}

static int compare_symbols(const void *left, const void *right, void *sheet)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(pair_key(sheet_item(sheet, a)->key.symbol, a),
		       pair_key(sheet_item(sheet, b)->key.symbol, b));
}

/* How many items from the first on agree in these bits of their positions. */
static size_t count_alike(const struct document *document, size_t first, uint64_t bits)
{
	const u32_vec *order = &document->order;
	const uint64_t position = position_of(document->sheet, order->data[first]);
	size_t end = first;

	while (end < order->len &&
	       !((position_of(document->sheet, order->data[end]) ^ position) & bits))
		end++;
	return end - first;
}

static struct error *put_binary(struct document *document, size_t first, size_t end)
{
	const uint32_t *items = document->order.data;

	open_named(document, "binary", sheet_item(document->sheet, items[first])->key.app);
	put_counts(document, items + first, end - first);
	while (first < end) {
		const uint32_t module = (uint32_t)position_of(document->sheet, items[first]);
		size_t count = count_alike(document, first, UINT64_MAX);

		if (module) {
			open_named(document, "module", module);
			put_counts(document, items + first, count);
		}
		while (count--)
			TRY(put_symbol(document, items[first++]));
		if (module)
			fputs("</module>\n", document->to);
	}
	fputs("</binary>\n", document->to);
	return NULL;
}

static void put_place(struct place place, FILE *to)
{
	if (!place.file)
		return;
	put_attribute("file", place.file, to);
	fprintf(to, " line=\"%u\"", place.line);
}

static void put_symbol_table(const struct document *document)
{
	const struct sheet *sheet = document->sheet;
	FILE *to = document->to;

	fputs("<symboltable>\n", to);
	for (uint32_t id = 1; id <= sheet->symbols.len; id++) {
		const struct symbol *symbol = BY_ID(sheet->symbols, id);

		if (!map_get(&document->symbols, id))
			continue;
		fprintf(to, "<symboldata id=\"%u\"", id);
		put_attribute("name", symbol_label(sheet, symbol), to);
		put_place(symbol->place, to);
		if (symbol->mangled)
			fprintf(to, " startingaddr=\"%08" PRIx64 "\"", symbol->address);
		fputs("/>\n", to);
	}
	fputs("</symboltable>\n", to);
}

static void put_detail_table(struct document *document)
{
	const struct sheet *sheet = document->sheet;
	FILE *to = document->to;
	uint32_t open = 0;

	qsort_r(document->order.data, document->order.len, sizeof(uint32_t), compare_symbols,
		(void *)sheet);
	fputs("<detailtable>\n", to);
	vec_each(id, &document->order) {
		const struct item *item = sheet_item(sheet, *id);
		uint64_t next = map_get(&document->details, *id) - 1;

		if (item->key.symbol != open)
			fprintf(to, "%s<symboldetails id=\"%u\">\n",
				open ? "</symboldetails>\n" : "", item->key.symbol);
		open = item->key.symbol;
		vec_each(address, &item->children) {
			const uint64_t offset = sheet_item(sheet, *address)->key.number;

			fprintf(to, "<detaildata id=\"%" PRIu64 "\" vmaoffset=\"%0*" PRIx64 "\"",
				next++, offset > UINT32_MAX ? 16 : 8, offset);
			put_place(sheet_item(sheet, *address)->place, to);
			fputs(">\n", to);
			put_counts(document, address, 1);
			fputs("</detaildata>\n", to);
		}
	}
	fputs("</symboldetails>\n</detailtable>\n", to);
}

struct error *sheet_write_xml(const struct sheet *sheet, FILE *to)
{
	CLEANUP(document_deinit) struct document document = { .sheet = sheet, .to = to };
	const struct op_options *options = sheet->options;
	u32_vec *order = &document.order;

	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children)
		if (item_is_shown(sheet, *id, ROOT_ITEM))
			TRY_ALLOC(vec_push(order, *id));
	if (!order->len)
		return error_new("no symbol is left to show; lower --threshold");
	qsort_r(order->data, order->len, sizeof(uint32_t), compare_positions, (void *)sheet);

	fputs("<?xml version=\"1.0\" ?>\n<profile schemaversion=\"3.1\" cputype=\"x86-64\"", to);
	put_token("processor", sheet->run->cpu_model, to);
	fprintf(to, " mhz=\"%.2f\"", sheet->run->setup.mhz);
	put_attribute("title", options->command, to);
	fprintf(to, ">\n<options debuginfo=\"%d\" details=\"%d\" excludedependent=\"%d\"/>\n",
		options->lines, options->details, options->no_dependents);
	put_setup(sheet, to);
	put_classes(sheet, to);
	for (size_t first = 0, count; first < order->len; first += count) {
		count = count_alike(&document, first, pair_key(UINT32_MAX, 0));
		TRY(put_binary(&document, first, first + count));
	}
	put_symbol_table(&document);
	if (options->details)
		put_detail_table(&document);
	fputs("</profile>\n", to);
	return NULL;
}
