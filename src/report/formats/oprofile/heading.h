/* The pieces of text that opreport and opannotate share. */
#pragma once

#include "crosstab.h"
#include "formatting.h"

#define PERCENT_WIDTH 7

/* "61.5134", " 2.0235", "100.000", "      0", "4.1e-04" */
struct short_text format_percent(double percent, bool with_sign);

/* The events between samples; on average, if that varied. */
uint64_t column_count(const struct crosstab *crosstab, const struct crosstab_column *column);

/* Whether it is the first column of its event. */
bool column_begins_event(const struct crosstab *crosstab, const struct crosstab_column *column);

/* "CPU_CLK_UNHALTED:100000", "cpu:1" */
void column_name(const struct crosstab *crosstab, const struct crosstab_column *column,
		 struct buffer *name);

/* The CPU, and what each column holds. Each line starts with the prefix. */
void put_heading(const struct crosstab *crosstab, const char *prefix, FILE *to);

void put_rule(size_t width, FILE *to);
