/* The pieces of text that opreport and opannotate share. */
#pragma once

#include "formatting.h"
#include "sheet.h"

#define PERCENT_WIDTH 7

/* "61.5134", " 2.0235", "100.000", "      0", "4.1e-04" */
struct short_text format_percent(double percent, bool with_sign);

/* Writes untrusted text, and returns its length. */
size_t put_safely(const char *text, FILE *to);

/* The events between samples; on average, if that varied. */
uint64_t column_count(const struct sheet *sheet, const struct column *column);

/* Whether it is the first column of its event. */
bool column_begins_event(const struct sheet *sheet, const struct column *column);

/* "CPU_CLK_UNHALTED:100000", "cpu:1" */
void column_name(const struct sheet *sheet, const struct column *column, struct buffer *name);

/* The CPU, and what each column holds. Each line starts with the prefix. */
void put_heading(const struct sheet *sheet, const char *prefix, FILE *to);
