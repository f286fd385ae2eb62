/* Text in aligned columns. Fill it cell by cell, row by row. All zeroes is an empty one. */
#pragma once

#include <stdio.h>

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

#define GRID_COLUMNS_MAX 20

enum alignment {
	ALIGN_LEFT,
	ALIGN_RIGHT,
};

struct grid {
	size_t limit;	/* if not 0, text columns are cut so that lines are no longer */
	bool is_styled; /* the headings are bold */
	size_t columns;
	enum alignment alignments[GRID_COLUMNS_MAX];
	size_t widths[GRID_COLUMNS_MAX];
	size_t count;
	struct buffer cells; /* each ends with a NUL */
};

/* Define every column before the first cell. The text may be an untrusted name. */
void grid_column(struct grid *grid, const char *heading, enum alignment alignment);
void grid_cell(struct grid *grid, const char *text);

MUST_CHECK struct error *grid_write(const struct grid *grid, FILE *to);

void grid_deinit(struct grid *grid);
#define AUTO_GRID CLEANUP(grid_deinit)
