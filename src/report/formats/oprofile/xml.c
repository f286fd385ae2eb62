/* opreport's XML, in version 3 of OProfile's schema. A symbol's id is its id in the crosstab. */
#include "heading.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include <xprof/arch/arch.h>

#include "formats/formats.h"

struct document {
	const struct crosstab *crosstab;
	FILE *to;
	u32_vec order;	    /* the symbols' rows, by application and then by image */
	struct map symbols; /* those that are referred to */
	struct map details; /* by row: the id of its first address, plus one */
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

static void put_setup(const struct crosstab *crosstab, FILE *to)
{
	uint32_t events = 0;

	fputs("<setup>\n", to);
	if (crosstab->columns.data[0].is_timer &&
	    crosstab->columns.data[0].key.event ==
		    BY_ID(crosstab->columns, crosstab->columns.len)->key.event) {
		fputs("<timersetup/>\n</setup>\n", to);
		return;
	}
	vec_each(column, &crosstab->columns) {
		const struct event_name name = event_name_split(column->key.event);

		if (!column_begins_event(crosstab, column))
			continue;
		fprintf(to, "<eventsetup id=\"%u\"", events++);
		put_token("eventname", name.plain, to);
		fprintf(to, " unitmask=\"%" PRIu64 "\" setupcount=\"%" PRIu64 "\"/>\n",
			name.unit_mask, column_count(crosstab, column));
	}
	fputs("</setup>\n", to);
}

static void put_class_name(const struct crosstab *crosstab, const struct crosstab_column *column,
			   const char *attribute, FILE *to)
{
	fprintf(to, " %s=\"c%zu", attribute, (size_t)(column - crosstab->columns.data));
	if (column->key.tgid != NO_NUMBER)
		fprintf(to, "-tgid%u", column->key.tgid);
	if (column->key.tid != NO_NUMBER)
		fprintf(to, "-tid%u", column->key.tid);
	fputc('"', to);
}

static void put_classes(const struct crosstab *crosstab, FILE *to)
{
	uint32_t events = 0;

	if (crosstab->columns.len == 1)
		return;
	fputs("<classes>\n", to);
	vec_each(column, &crosstab->columns) {
		events += column_begins_event(crosstab, column);
		fputs("<class", to);
		put_class_name(crosstab, column, "name", to);
		if (column->key.cpu != NO_NUMBER)
			fprintf(to, " cpu=\"%u\"", column->key.cpu);
		fprintf(to, " event=\"%u\"/>\n", events - 1);
	}
	fputs("</classes>\n", to);
}

/* The sums of some rows. */
static void put_counts(const struct document *document, const uint32_t *rows, size_t count)
{
	const struct crosstab *crosstab = document->crosstab;

	vec_each(column, &crosstab->columns) {
		uint64_t samples = 0;

		for (size_t i = 0; i < count; i++)
			samples += row_tally(crosstab, rows[i], column).samples;
		if (!samples && crosstab->columns.len > 1)
			continue;
		fputs("<count", document->to);
		if (crosstab->columns.len > 1)
			put_class_name(crosstab, column, "class", document->to);
		fprintf(document->to, ">%" PRIu64 "</count>\n", samples);
	}
}

static struct error *open_symbol(struct document *document, uint32_t row)
{
	const uint32_t symbol = crosstab_row(document->crosstab, row)->key.symbol;

	fprintf(document->to, "<symbol idref=\"%u\"", symbol);
	TRY_ALLOC(map_put(&document->symbols, symbol, row));
	return NULL;
}

static void open_named(const struct document *document, const char *element, uint32_t binary)
{
	const struct binary *found = crosstab_binary(document->crosstab, binary);

	fprintf(document->to, "<%s", element);
	put_attribute("name", *found->path ? found->path : found->name, document->to);
	fputs(">\n", document->to);
}

static struct error *put_calls(struct document *document, uint32_t owner, enum row_kind kind)
{
	const struct crosstab *crosstab = document->crosstab;
	const uint32_t group = find_group(crosstab, owner, kind);
	const char *element = kind == ROW_CALLERS ? "callers" : "callees";

	if (!group)
		return NULL;
	fprintf(document->to, "<%s>\n", element);
	vec_each(id, &crosstab_row(crosstab, group)->children) {
		if (!row_is_shown(crosstab, *id, group))
			continue;
		open_named(document, "module", row_symbol(crosstab, *id)->image);
		TRY(open_symbol(document, *id));
		fputs(crosstab_row(crosstab, *id)->key.kind == ROW_SELF ? " self=\"true\">\n"
									: ">\n",
		      document->to);
		put_counts(document, id, 1);
		fputs("</symbol>\n</module>\n", document->to);
	}
	fprintf(document->to, "</%s>\n", element);
	return NULL;
}

static struct error *put_symbol(struct document *document, uint32_t row)
{
	const size_t addresses = crosstab_row(document->crosstab, row)->children.len;

	TRY(open_symbol(document, row));
	if (addresses) {
		TRY_ALLOC(map_put(&document->details, row, document->detail_count + 1));
		fprintf(document->to, " detaillo=\"%" PRIu64 "\" detailhi=\"%" PRIu64 "\"",
			document->detail_count, document->detail_count + addresses - 1);
		document->detail_count += addresses;
	}
	fputs(">\n", document->to);
	TRY(put_calls(document, row, ROW_CALLERS));
	TRY(put_calls(document, row, ROW_CALLEES));
	put_counts(document, &row, 1);
	fputs("</symbol>\n", document->to);
	return NULL;
}

/* An application's own image comes first. */
static uint64_t position_of(const struct crosstab *crosstab, uint32_t row)
{
	const uint32_t app = crosstab_row(crosstab, row)->key.app;
	const uint32_t image = row_symbol(crosstab, row)->image;

	return pair_key(app, image == app ? 0 : image);
}

static int compare_positions(const void *left, const void *right, void *crosstab)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(position_of(crosstab, a), position_of(crosstab, b))
		       ?: COMPARE(crosstab_row(crosstab, b)->weight, crosstab_row(crosstab, a)->weight)
				  ?: COMPARE(a, b);
}

static int compare_symbols(const void *left, const void *right, void *crosstab)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(pair_key(crosstab_row(crosstab, a)->key.symbol, a),
		       pair_key(crosstab_row(crosstab, b)->key.symbol, b));
}

/* How many rows from the first on agree in these bits of their positions. */
static size_t count_alike(const struct document *document, size_t first, uint64_t bits)
{
	const u32_vec *order = &document->order;
	const uint64_t position = position_of(document->crosstab, order->data[first]);
	size_t end = first;

	while (end < order->len &&
	       !((position_of(document->crosstab, order->data[end]) ^ position) & bits))
		end++;
	return end - first;
}

static struct error *put_binary(struct document *document, size_t first, size_t end)
{
	const uint32_t *rows = document->order.data;

	open_named(document, "binary", crosstab_row(document->crosstab, rows[first])->key.app);
	put_counts(document, rows + first, end - first);
	while (first < end) {
		const uint32_t module = (uint32_t)position_of(document->crosstab, rows[first]);
		size_t count = count_alike(document, first, UINT64_MAX);

		if (module) {
			open_named(document, "module", module);
			put_counts(document, rows + first, count);
		}
		while (count--)
			TRY(put_symbol(document, rows[first++]));
		if (module)
			fputs("</module>\n", document->to);
	}
	fputs("</binary>\n", document->to);
	return NULL;
}

static void put_place(struct source_line place, FILE *to)
{
	if (!place.file)
		return;
	put_attribute("file", place.file, to);
	fprintf(to, " line=\"%u\"", place.line);
}

static void put_symbol_table(const struct document *document)
{
	const struct crosstab *crosstab = document->crosstab;
	FILE *to = document->to;

	fputs("<symboltable>\n", to);
	for (uint32_t id = 1; id <= crosstab->symbols.len; id++) {
		const struct crosstab_symbol *symbol = BY_ID(crosstab->symbols, id);

		if (!map_get(&document->symbols, id))
			continue;
		fprintf(to, "<symboldata id=\"%u\"", id);
		put_attribute("name", symbol_label(crosstab, symbol), to);
		put_place(symbol->site->first_line, to);
		if (symbol->function->linkage)
			fprintf(to, " startingaddr=\"%08" PRIx64 "\"", symbol->site->address);
		fputs("/>\n", to);
	}
	fputs("</symboltable>\n", to);
}

static void put_detail_table(struct document *document)
{
	const struct crosstab *crosstab = document->crosstab;
	FILE *to = document->to;
	uint32_t open = 0;

	qsort_r(document->order.data, document->order.len, sizeof(uint32_t), compare_symbols,
		(void *)crosstab);
	fputs("<detailtable>\n", to);
	vec_each(id, &document->order) {
		const struct crosstab_row *row = crosstab_row(crosstab, *id);
		uint64_t next = map_get(&document->details, *id) - 1;

		if (row->key.symbol != open)
			fprintf(to, "%s<symboldetails id=\"%u\">\n",
				open ? "</symboldetails>\n" : "", row->key.symbol);
		open = row->key.symbol;
		vec_each(address, &row->children) {
			const uint64_t offset = crosstab_row(crosstab, *address)->key.number;

			fprintf(to, "<detaildata id=\"%" PRIu64 "\" vmaoffset=\"%0*" PRIx64 "\"",
				next++, offset > UINT32_MAX ? 16 : 8, offset);
			put_place(crosstab_row(crosstab, *address)->place, to);
			fputs(">\n", to);
			put_counts(document, address, 1);
			fputs("</detaildata>\n", to);
		}
	}
	fputs("</symboldetails>\n</detailtable>\n", to);
}

static struct error *write_xml(const struct profile *profile, FILE *to)
{
	const struct crosstab *crosstab = profile->crosstab;
	const struct report_request *request = profile->request;
	const struct arch *arch = arch_by_name(crosstab->machine->architecture);
	CLEANUP(document_deinit) struct document document = { .crosstab = crosstab, .to = to };
	u32_vec *order = &document.order;

	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children)
		if (row_is_shown(crosstab, *id, ROOT_ROW))
			TRY_ALLOC(vec_push(order, *id));
	if (!order->len)
		return error_new("no symbol is left to show; lower --threshold");
	qsort_r(order->data, order->len, sizeof(uint32_t), compare_positions, (void *)crosstab);

	fputs("<?xml version=\"1.0\" ?>\n<profile schemaversion=\"3.1\"", to);
	put_attribute("cputype",
		      arch == &arch_unknown ? crosstab->machine->architecture : arch->name, to);
	put_token("processor", crosstab->machine->cpu_model, to);
	fprintf(to, " mhz=\"%.2f\"", crosstab->machine->oprofile.cpu_khz / 1e3);
	put_attribute("title", crosstab->options->command, to);
	fprintf(to, ">\n<options debuginfo=\"%d\" details=\"%d\" excludedependent=\"%d\"/>\n",
		request->with_lines, request->with_addresses, request->choice.no_dependents);
	put_setup(crosstab, to);
	put_classes(crosstab, to);
	for (size_t first = 0, count; first < order->len; first += count) {
		count = count_alike(&document, first, pair_key(UINT32_MAX, 0));
		TRY(put_binary(&document, first, first + count));
	}
	put_symbol_table(&document);
	if (request->with_addresses)
		put_detail_table(&document);
	fputs("</profile>\n", to);
	return NULL;
}

const struct report_format opreport_xml_format = {
	.name = "xml",
	.by_application = true,
	.prepare = crosstab_of_symbols,
	.write = write_xml,
};
