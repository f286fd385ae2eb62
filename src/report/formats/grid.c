/* Measures the cells of a table, and writes them in aligned columns. */
#include "grid.h"

#include <string.h>

#include "formatting.h"

#define GAP 2
#define CUT_WIDTH_MIN 8
#define ELLIPSIS "..."

/* A longer cell pushes the rest of its own row along, rather than widen every row. */
#define WIDTH_MAX 48

static size_t text_width(const char *text)
{
	size_t width = (size_t)(skip_plain(text) - text);

	for (text += width; *text; width++)
		utf8_next(&text);
	return width;
}

void grid_column(struct grid *grid, const char *heading, enum alignment alignment)
{
	grid->alignments[grid->columns++] = alignment;
	grid_cell(grid, heading);
}

void grid_cell(struct grid *grid, const char *text)
{
	size_t *column_width = &grid->widths[grid->count++ % grid->columns];
	size_t start = grid->cells.len;

	append_printable(&grid->cells, text);
	buffer_append(&grid->cells, "", 1);
	if (grid->cells.failed)
		return;

	size_t width = text_width((const char *)grid->cells.data + start);

	if (width <= WIDTH_MAX || grid->limit)
		*column_width = MAX(*column_width, width);
}

/* Takes from the widest text column until the line fits. The last, the name, counts half. */
static void fit_widths(const struct grid *grid, size_t *widths)
{
	size_t total = 0;

	for (size_t column = 0; column < grid->columns; column++) {
		widths[column] = grid->widths[column];
		total += GAP + widths[column];
	}
	for (; grid->limit && total > grid->limit; total--) {
		size_t widest = 0, most = 0;

		for (size_t column = 0; column < grid->columns; column++) {
			size_t claim = widths[column] * (column + 1 == grid->columns ? 1 : 2);

			if (grid->alignments[column] == ALIGN_LEFT &&
			    widths[column] > CUT_WIDTH_MIN && claim > most) {
				widest = column;
				most = claim;
			}
		}
		if (!most)
			return;
		widths[widest]--;
	}
}

/* Names tend to differ at their ends, so the middle goes. */
static void put_cut(const char *text, size_t width, size_t room, FILE *to)
{
	size_t kept = room - strlen(ELLIPSIS);
	const char *at = text;

	for (size_t i = 0; i < kept / 2; i++)
		utf8_next(&at);
	fprintf(to, "%.*s" ELLIPSIS, (int)(at - text), text);
	for (size_t i = kept; i < width; i++)
		utf8_next(&at);
	fputs(at, to);
}

struct error *grid_write(const struct grid *grid, FILE *to)
{
	const char *text = (const char *)grid->cells.data;
	size_t owed = 0; /* blanks, written only if text follows them */
	size_t widths[GRID_COLUMNS_MAX] = { 0 };

	TRY_ALLOC(!grid->cells.failed);
	fit_widths(grid, widths);
	fputs(grid->is_styled ? "\033[1m" : "", to);
	for (size_t i = 0; i < grid->count; i++, text += strlen(text) + 1) {
		size_t column = i % grid->columns;
		size_t width = text_width(text);
		size_t padding = widths[column] - MIN(width, widths[column]);
		bool pads_before = grid->alignments[column] == ALIGN_RIGHT;

		owed += GAP + (pads_before ? padding : 0);
		if (*text) {
			for (; owed; owed--)
				fputc_unlocked(' ', to);
			if (grid->limit && width > widths[column])
				put_cut(text, width, widths[column], to);
			else
				fputs(text, to);
		}
		owed += pads_before ? 0 : padding;
		if (column + 1 == grid->columns) {
			fputs(grid->is_styled && i == column ? "\033[m\n" : "\n", to);
			owed = 0;
		}
	}
	return NULL;
}

void grid_deinit(struct grid *grid)
{
	buffer_deinit(&grid->cells);
}
