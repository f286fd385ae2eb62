/* opreport's text. Scripts read it by position, so the widths are OProfile's. */
#include "heading.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum width {
	WIDTH_VMA = 9,
	WIDTH_SAMPLES = 9,
	WIDTH_CUMULATED_SAMPLES = 14,
	WIDTH_PERCENT = 9,
	WIDTH_CUMULATED_PERCENT = 11,
	WIDTH_DIFF = 10,
	WIDTH_LINE = 28,
	WIDTH_NAME = 25,
	WIDTH_SUMMARY = WIDTH_SAMPLES + 1 + PERCENT_WIDTH,
	WIDTH_RULE = 79,
};

static void put_rule(size_t width, FILE *to)
{
	while (width--)
		fputc('-', to);
	fputc('\n', to);
}

static void put_summary_header(const struct sheet *sheet, const char *indent, FILE *to)
{
	AUTO_BUFFER struct buffer name = { 0 };

	if (sheet->options->no_header)
		return;
	fputs(indent, to);
	vec_each(column, &sheet->columns) {
		column_name(sheet, column, &name);
		if (name.len > WIDTH_SUMMARY) {
			name.len = WIDTH_SUMMARY - strlen("...");
			buffer_printf(&name, "...");
		}
		fprintf(to, "%*s", (int)(WIDTH_SUMMARY - name.len), "");
		put_safely(buffer_string(&name), to);
		fputc('|', to);
	}
	fprintf(to, "\n%s", indent);
	for (size_t i = 0; i < sheet->columns.len; i++)
		fprintf(to, "%*s|%*s|", WIDTH_SAMPLES, "samples", PERCENT_WIDTH, "%");
	fprintf(to, "\n%s", indent);
	put_rule(sheet->columns.len * (WIDTH_SUMMARY + 1), to);
}

static void put_summary_row(const struct sheet *sheet, uint32_t item, uint32_t whole,
			    uint32_t binary, FILE *to)
{
	vec_each(column, &sheet->columns)
		fprintf(to, "%*" PRIu64 " %s ", WIDTH_SAMPLES,
			item_tally(sheet, item, column).samples,
			format_percent(item_percent(sheet, item, whole, column), false).text);
	put_safely(binary_label(sheet, binary), to);
	fputc('\n', to);
}

static void put_summary(const struct sheet *sheet, FILE *to)
{
	put_summary_header(sheet, "", to);
	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children) {
		const struct item *app = sheet_item(sheet, *id);

		if (!item_is_shown(sheet, *id, ROOT_ITEM))
			continue;
		put_summary_row(sheet, *id, ROOT_ITEM, app->key.app, to);
		if (app->children.len == 1 &&
		    sheet_item(sheet, app->children.data[0])->key.number == app->key.app)
			continue;
		put_summary_header(sheet, "\t", to);
		vec_each(image, &app->children) {
			fputc('\t', to);
			put_summary_row(sheet, *image,
					sheet->options->global_percent ? ROOT_ITEM : *id,
					(uint32_t)sheet_item(sheet, *image)->key.number, to);
		}
	}
}

struct listing {
	const struct sheet *sheet;
	FILE *to;
	bool has_images, has_apps;
	int address_digits;
	size_t owed; /* spaces, which are written only if another field follows */
};

static void put_field(struct listing *listing, const char *text, size_t width)
{
	fprintf(listing->to, "%*s", (int)listing->owed, "");

	const size_t length = put_safely(text, listing->to);

	listing->owed = length < width ? width - length : 1;
}

static void put_count(struct listing *listing, uint64_t count, size_t width)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, count);
	put_field(listing, text, width);
}

static void end_row(struct listing *listing)
{
	fputc('\n', listing->to);
	listing->owed = 0;
}

static void put_listing_header(struct listing *listing)
{
	const struct sheet *sheet = listing->sheet;
	const struct op_options *options = sheet->options;

	if (options->addresses)
		put_field(listing, "vma", WIDTH_VMA);
	for (size_t i = 0; i < sheet->columns.len; i++) {
		put_field(listing, "samples", WIDTH_SAMPLES);
		if (options->accumulated)
			put_field(listing, "cum. samples", WIDTH_CUMULATED_SAMPLES);
		put_field(listing, "%", WIDTH_PERCENT);
		if (options->accumulated)
			put_field(listing, "cum. %", WIDTH_CUMULATED_PERCENT);
		if (sheet->side_count > 1)
			put_field(listing, "diff %", WIDTH_DIFF);
	}
	if (options->lines)
		put_field(listing, "linenr info", WIDTH_LINE);
	if (listing->has_images)
		put_field(listing, "image name", WIDTH_NAME);
	if (listing->has_apps)
		put_field(listing, "app name", WIDTH_NAME);
	put_field(listing, "symbol name", 0);
	end_row(listing);
}

/* What has gone from a difference keeps its earlier count, and has no share. */
static void put_numbers(struct listing *listing, uint32_t item, uint32_t whole,
			const struct column *column, struct tally *sum)
{
	const struct sheet *sheet = listing->sheet;
	const double change = sheet->side_count > 1 ? item_change(sheet, item, column) : 0;
	const bool is_gone = change == -INFINITY;
	const uint64_t total = item_tally(sheet, whole, column).weight;
	const struct tally tally = item_tally(sheet, item, column);

	tally_add(sum, tally);
	put_count(listing, (is_gone ? side_tally(sheet, item, column, BEFORE) : tally).samples,
		  WIDTH_SAMPLES);
	if (sheet->options->accumulated)
		put_count(listing, sum->samples, WIDTH_CUMULATED_SAMPLES);
	put_field(listing,
		  is_gone ? "---" : format_percent(percent_of(tally.weight, total), false).text,
		  WIDTH_PERCENT);
	if (sheet->options->accumulated)
		put_field(listing, format_percent(percent_of(sum->weight, total), false).text,
			  WIDTH_CUMULATED_PERCENT);
	if (sheet->side_count > 1)
		put_field(listing,
			  is_gone	  ? "---"
			  : isinf(change) ? "+++"
					  : format_percent(change, true).text,
			  WIDTH_DIFF);
}

/* sums has one for each column. */
static void put_row(struct listing *listing, uint32_t id, uint32_t whole, struct tally *sums)
{
	const struct sheet *sheet = listing->sheet;
	const struct item *item = sheet_item(sheet, id);
	AUTO_BUFFER struct buffer text = { 0 };

	if (sheet->options->addresses) {
		buffer_printf(&text, "%0*" PRIx64, listing->address_digits,
			      item_address(sheet, id));
		put_field(listing, buffer_string(&text), WIDTH_VMA);
	}
	vec_each(column, &sheet->columns)
		put_numbers(listing, id, whole, column, sums++);
	if (sheet->options->lines) {
		const char *file = item->place.file;

		text.len = 0;
		if (file)
			buffer_printf(&text, "%s:%u",
				      sheet->options->long_names ? file : basename(file),
				      item->place.line);
		put_field(listing, file ? buffer_string(&text) : "(no location information)",
			  WIDTH_LINE);
	}
	if (item->key.kind != ITEM_ADDRESS) {
		if (listing->has_images)
			put_field(listing, binary_label(sheet, item_symbol(sheet, id)->image),
				  WIDTH_NAME);
		if (listing->has_apps)
			put_field(listing, binary_label(sheet, item->key.app), WIDTH_NAME);
		put_field(listing, symbol_label(sheet, item_symbol(sheet, id)), 0);
	}
	if (item->key.kind == ITEM_SELF)
		fputs(" [self]", listing->to);
	end_row(listing);
}

/* Addresses, callers or callees. parent may be 0. */
static struct error *put_children(struct listing *listing, uint32_t parent)
{
	const struct sheet *sheet = listing->sheet;
	AUTO_FREE struct tally *sums = calloc(sheet->columns.len, sizeof(*sums));

	TRY_ALLOC(sums);
	if (!parent)
		return NULL;
	vec_each(id, &sheet_item(sheet, parent)->children) {
		if (sheet_item(sheet, *id)->key.kind != ITEM_ADDRESS &&
		    !item_is_shown(sheet, *id, parent))
			continue;
		listing->owed = 2;
		put_row(listing, *id, sheet->options->global_percent ? ROOT_ITEM : parent, sums);
	}
	return NULL;
}

/* As in OProfile, a column of names is left out if it would tell nothing. */
static void choose_columns(struct listing *listing)
{
	const struct sheet *sheet = listing->sheet;
	const u32_vec *symbols = &sheet_item(sheet, ROOT_ITEM)->children;

	listing->has_apps = sheet->has_guests;
	vec_each(id, symbols) {
		const uint32_t app = sheet_item(sheet, *id)->key.app;

		listing->has_apps |= app != sheet_item(sheet, symbols->data[0])->key.app;
		listing->has_images |= app != item_symbol(sheet, *id)->image;
		if (item_symbol(sheet, *id)->address > UINT32_MAX)
			listing->address_digits = 16;
	}
}

static struct error *put_symbols(const struct sheet *sheet, FILE *to)
{
	AUTO_FREE struct tally *sums = calloc(sheet->columns.len, sizeof(*sums));
	struct listing listing = { .sheet = sheet, .to = to, .address_digits = 8 };
	const bool has_calls = sheet->options->view == VIEW_CALLS;

	TRY_ALLOC(sums);
	choose_columns(&listing);
	if (!sheet->options->no_header)
		put_listing_header(&listing);
	if (has_calls)
		put_rule(WIDTH_RULE, to);
	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children) {
		if (!item_is_shown(sheet, *id, ROOT_ITEM))
			continue;
		TRY(put_children(&listing, find_group(sheet, *id, ITEM_CALLERS)));
		put_row(&listing, *id, ROOT_ITEM, sums);
		TRY(put_children(&listing, has_calls ? find_group(sheet, *id, ITEM_CALLEES) : *id));
		if (has_calls)
			put_rule(WIDTH_RULE, to);
	}
	return NULL;
}

struct error *sheet_write_text(const struct sheet *sheet, FILE *to)
{
	if (!sheet->options->no_header)
		put_heading(sheet, "", to);
	if (sheet->options->view != VIEW_IMAGES)
		return put_symbols(sheet, to);
	put_summary(sheet, to);
	return NULL;
}
