/* The margin of sums beside annotated code, and the second reading that finds the code. */
#include "opannotate.h"

#include <inttypes.h>

#define COUNT_WIDTH 6

struct error *post_function(const struct posting *posting, uint32_t *row)
{
	return post_row(posting, (struct row_key){ ROW_SYMBOL, ROOT_ROW, 0, posting->symbol, 0 },
			BY_ID(posting->crosstab->symbols, posting->symbol)->site->first_line, row);
}

struct frame_visit {
	struct crosstab *crosstab;
	frame_visitor *visit;
	void *opaque;
	struct map seen; /* nodes, of which each is one address */
};

static struct error *observe(void *opaque, const struct profile *profile, const struct part *part,
			     const struct sample *sample, uint32_t context, uint32_t node)
{
	struct frame_visit *visit = opaque;
	const struct frame_def *frame = &part->frames.data[part->stacks.data[sample->stack].frame];
	struct row_key key = { .kind = ROW_SYMBOL, .parent = ROOT_ROW };

	(void)context;
	if (!frame->symbol || map_get(&visit->seen, node))
		return NULL;
	TRY_ALLOC(map_put(&visit->seen, node, true));

	/* Not by the function's id: a session may have changed since the first reading. */
	TRY(find_symbol(visit->crosstab, profile,
			profile_function(profile, BY_ID(profile->nodes, node)->function),
			part->symbols.data[frame->symbol].start, &key.symbol));

	const uint32_t row = find_row(visit->crosstab, key);

	return row ? visit->visit(visit->opaque, part, frame, row) : NULL;
}

struct error *visit_frames(struct crosstab *crosstab, frame_visitor *visit, void *opaque)
{
	static const struct report_format plain = { .name = "opannotate" };
	struct frame_visit state = { crosstab, visit, opaque, { 0 } };
	struct report_request request = *crosstab->profile->request;
	struct profile *profile = NULL;

	request.format = &plain;
	request.observe = observe;
	request.observer = &state;

	struct error *error = profile_load(&request, &profile);

	profile_destroy(profile);
	map_deinit(&state.seen);
	return error;
}

void put_sums(const struct crosstab *crosstab, const uint32_t *rows, size_t count, FILE *to)
{
	vec_each(column, &crosstab->columns) {
		const uint64_t total = row_tally(crosstab, ROOT_ROW, column).weight;
		struct tally sum = { 0 };

		for (size_t i = 0; i < count; i++)
			tally_add(&sum, row_tally(crosstab, rows[i], column));
		if (count)
			fprintf(to, "%*" PRIu64 " %s", COUNT_WIDTH, sum.samples,
				format_percent(percent_of(sum.weight, total), false).text);
		else
			fprintf(to, "%*s", COUNT_WIDTH + 1 + PERCENT_WIDTH, "");
	}
}

void put_margin(const struct crosstab *crosstab, const uint32_t *rows, size_t count, FILE *to)
{
	put_sums(crosstab, rows, count, to);
	fprintf(to, "%*s :", 2 * ((int)crosstab->columns.len - 1), "");
}

void put_total(const struct crosstab *crosstab, uint32_t row, FILE *to)
{
	fputs(" /* ", to);
	put_printable(symbol_label(crosstab, row_symbol(crosstab, row)), to);
	fputs(" total: ", to);
	put_sums(crosstab, &row, 1, to);
	fputs(" */", to);
}

/* Tabs and form feeds are ordinary in source; other control characters are not passed on. */
void put_source_text(const uint8_t *text, size_t length, FILE *to)
{
	AUTO_BUFFER struct buffer piece = { 0 };

	length -= length && text[length - 1] == '\r';
	for (size_t i = 0; i <= length; i++) {
		if (i < length && text[i] != '\t' && text[i] != '\f') {
			buffer_append(&piece, text + i, 1);
			continue;
		}
		put_printable(buffer_string(&piece), to);
		piece.len = 0;
		if (i < length)
			fputc(text[i], to);
	}
}

void put_preamble(const struct crosstab *crosstab, FILE *to)
{
	fputs("/* \n" ANNOTATION_MARK, to);
	put_printable(crosstab->options->command, to);
	fputs("\n * \n", to);
	put_heading(crosstab, " * ", to);
	fputs(" */\n", to);
}
