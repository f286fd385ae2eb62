#include "grid.h"

#include <string.h>

#include "words.h"

#define GAP 2

/* A longer cell pushes the rest of its own row along, rather than widen every row. */
#define WIDTH_MAX 48

static size_t text_width(const char *text)
{
	size_t width = 0;

	for (; *text; width++)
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

	if (width <= WIDTH_MAX)
		*column_width = MAX(*column_width, width);
}

struct error *grid_write(const struct grid *grid, FILE *to)
{
	const char *text = (const char *)grid->cells.data;
	size_t owed = 0; /* blanks, written only if text follows them */

	TRY_ALLOC(!grid->cells.failed);
	for (size_t i = 0; i < grid->count; i++, text += strlen(text) + 1) {
		size_t column = i % grid->columns;
		size_t width = text_width(text);
		size_t padding = grid->widths[column] - MIN(width, grid->widths[column]);
		bool pads_before = grid->alignments[column] == ALIGN_RIGHT;

		owed += GAP + (pads_before ? padding : 0);
		if (*text) {
			fprintf(to, "%*s%s", (int)owed, "", text);
			owed = 0;
		}
		owed += pads_before ? 0 : padding;
		if (column + 1 == grid->columns) {
			fputc('\n', to);
			owed = 0;
		}
	}
	return NULL;
}

void grid_deinit(struct grid *grid)
{
	buffer_deinit(&grid->cells);
}
