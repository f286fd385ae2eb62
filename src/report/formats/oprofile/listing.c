/*
 * opreport's list of symbols, also with their addresses, as a call graph or as a difference.
 * Scripts read it by position, so the widths are OProfile's.
 */
#include "heading.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/formats.h"

enum width {
	WIDTH_VMA = 9,
	WIDTH_SAMPLES = 9,
	WIDTH_CUMULATED_SAMPLES = 14,
	WIDTH_PERCENT = 9,
	WIDTH_CUMULATED_PERCENT = 11,
	WIDTH_DIFF = 10,
	WIDTH_LINE = 28,
	WIDTH_NAME = 25,
	WIDTH_RULE = 79,
};

struct symbol_listing {
	const struct crosstab *crosstab;
	FILE *to;
	bool has_images, has_apps;
	int address_digits;
	size_t owed; /* spaces, which are written only if another field follows */
};

static void put_field(struct symbol_listing *listing, const char *text, size_t width)
{
	fprintf(listing->to, "%*s", (int)listing->owed, "");

	const size_t length = put_printable(text, listing->to);

	listing->owed = length < width ? width - length : 1;
}

static void put_count(struct symbol_listing *listing, uint64_t count, size_t width)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, count);
	put_field(listing, text, width);
}

static void end_row(struct symbol_listing *listing)
{
	fputc('\n', listing->to);
	listing->owed = 0;
}

static void put_listing_header(struct symbol_listing *listing)
{
	const struct crosstab *crosstab = listing->crosstab;
	const struct op_options *options = crosstab->options;

	if (options->addresses)
		put_field(listing, "vma", WIDTH_VMA);
	for (size_t i = 0; i < crosstab->columns.len; i++) {
		put_field(listing, "samples", WIDTH_SAMPLES);
		if (options->accumulated)
			put_field(listing, "cum. samples", WIDTH_CUMULATED_SAMPLES);
		put_field(listing, "%", WIDTH_PERCENT);
		if (options->accumulated)
			put_field(listing, "cum. %", WIDTH_CUMULATED_PERCENT);
		if (crosstab->profile->baseline)
			put_field(listing, "diff %", WIDTH_DIFF);
	}
	if (crosstab->profile->request->with_lines)
		put_field(listing, "linenr info", WIDTH_LINE);
	if (listing->has_images)
		put_field(listing, "image name", WIDTH_NAME);
	if (listing->has_apps)
		put_field(listing, "app name", WIDTH_NAME);
	put_field(listing, "symbol name", 0);
	end_row(listing);
}

/* What has gone from a difference keeps its earlier count, and has no share. */
static void put_numbers(struct symbol_listing *listing, uint32_t row, uint32_t whole,
			const struct crosstab_column *column, struct tally *sum)
{
	const struct crosstab *crosstab = listing->crosstab;
	const double change = crosstab->profile->baseline ? row_change(crosstab, row, column) : 0;
	const bool is_gone = change == -INFINITY;
	const uint64_t total = row_tally(crosstab, whole, column).weight;
	const struct tally tally = row_tally(crosstab, row, column);

	tally_add(sum, tally);
	put_count(listing, (is_gone ? baseline_tally(crosstab, row, column) : tally).samples,
		  WIDTH_SAMPLES);
	if (crosstab->options->accumulated)
		put_count(listing, sum->samples, WIDTH_CUMULATED_SAMPLES);
	put_field(listing,
		  is_gone ? "---" : format_percent(percent_of(tally.weight, total), false).text,
		  WIDTH_PERCENT);
	if (crosstab->options->accumulated)
		put_field(listing, format_percent(percent_of(sum->weight, total), false).text,
			  WIDTH_CUMULATED_PERCENT);
	if (crosstab->profile->baseline)
		put_field(listing,
			  is_gone	  ? "---"
			  : isinf(change) ? "+++"
					  : format_percent(change, true).text,
			  WIDTH_DIFF);
}

/* sums has one for each column. */
static void put_row(struct symbol_listing *listing, uint32_t id, uint32_t whole, struct tally *sums)
{
	const struct crosstab *crosstab = listing->crosstab;
	const struct crosstab_row *row = crosstab_row(crosstab, id);
	AUTO_BUFFER struct buffer text = { 0 };

	if (crosstab->options->addresses) {
		buffer_printf(&text, "%0*" PRIx64, listing->address_digits,
			      row_address(crosstab, id));
		put_field(listing, buffer_string(&text), WIDTH_VMA);
	}
	vec_each(column, &crosstab->columns)
		put_numbers(listing, id, whole, column, sums++);
	if (crosstab->profile->request->with_lines) {
		const char *file = row->place.file;

		text.len = 0;
		if (file)
			buffer_printf(&text, "%s:%u",
				      crosstab->options->long_names ? file : basename(file),
				      row->place.line);
		put_field(listing, file ? buffer_string(&text) : "(no location information)",
			  WIDTH_LINE);
	}
	if (row->key.kind != ROW_ADDRESS) {
		if (listing->has_images)
			put_field(listing, binary_label(crosstab, row_symbol(crosstab, id)->image),
				  WIDTH_NAME);
		if (listing->has_apps)
			put_field(listing, binary_label(crosstab, row->key.app), WIDTH_NAME);
		put_field(listing, symbol_label(crosstab, row_symbol(crosstab, id)), 0);
	}
	if (row->key.kind == ROW_SELF)
		fputs(" [self]", listing->to);
	end_row(listing);
}

/* Addresses, callers or callees. parent may be 0. */
static struct error *put_children(struct symbol_listing *listing, uint32_t parent)
{
	const struct crosstab *crosstab = listing->crosstab;
	AUTO_FREE struct tally *sums = calloc(crosstab->columns.len, sizeof(*sums));

	TRY_ALLOC(sums);
	if (!parent)
		return NULL;
	vec_each(id, &crosstab_row(crosstab, parent)->children) {
		if (crosstab_row(crosstab, *id)->key.kind != ROW_ADDRESS &&
		    !row_is_shown(crosstab, *id, parent))
			continue;
		listing->owed = 2;
		put_row(listing, *id, crosstab->options->global_percent ? ROOT_ROW : parent, sums);
	}
	return NULL;
}

/* As in OProfile, a column of names is left out if it would tell nothing. */
static void choose_columns(struct symbol_listing *listing)
{
	const struct crosstab *crosstab = listing->crosstab;
	const u32_vec *symbols = &crosstab_row(crosstab, ROOT_ROW)->children;

	listing->has_apps = crosstab->has_guests;
	vec_each(id, symbols) {
		const uint32_t app = crosstab_row(crosstab, *id)->key.app;

		listing->has_apps |= app != crosstab_row(crosstab, symbols->data[0])->key.app;
		listing->has_images |= app != row_symbol(crosstab, *id)->image;
		if (row_symbol(crosstab, *id)->site->address > UINT32_MAX)
			listing->address_digits = 16;
	}
}

static struct error *write_symbols(const struct profile *profile, FILE *to)
{
	const struct crosstab *crosstab = profile->crosstab;
	AUTO_FREE struct tally *sums = calloc(crosstab->columns.len, sizeof(*sums));
	struct symbol_listing listing = { .crosstab = crosstab, .to = to, .address_digits = 8 };
	const bool has_calls = profile->request->with_callers;

	TRY_ALLOC(sums);
	choose_columns(&listing);
	if (!crosstab->options->no_header) {
		put_heading(crosstab, "", to);
		put_listing_header(&listing);
	}
	if (has_calls)
		put_rule(WIDTH_RULE, to);
	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children) {
		if (!row_is_shown(crosstab, *id, ROOT_ROW))
			continue;
		TRY(put_children(&listing, find_group(crosstab, *id, ROW_CALLERS)));
		put_row(&listing, *id, ROOT_ROW, sums);
		TRY(put_children(&listing,
				 has_calls ? find_group(crosstab, *id, ROW_CALLEES) : *id));
		if (has_calls)
			put_rule(WIDTH_RULE, to);
	}
	return NULL;
}

const struct report_format opreport_symbols_format = {
	.name = "symbols",
	.by_application = true,
	.prepare = crosstab_of_symbols,
	.write = write_symbols,
};
