/* The lines that name the CPU and the columns, and OProfile's way to write a percentage. */
#include "heading.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct short_text format_percent(double percent, bool with_sign)
{
	struct short_text result;
	const bool is_tiny = fabs(percent) <= 0.001;

	if (percent == 0)
		snprintf(result.text, sizeof(result.text), "%*d", PERCENT_WIDTH, 0);
	else if (is_tiny)
		snprintf(result.text, sizeof(result.text), with_sign ? "%+7.1e" : "%7.1e", percent);
	else
		snprintf(result.text, sizeof(result.text), with_sign ? "%+7.4f" : "%7.4f", percent);
	if (strcmp(result.text, "100.0000") == 0)
		result.text[PERCENT_WIDTH] = '\0';
	return result;
}

uint64_t column_count(const struct crosstab *crosstab, const struct crosstab_column *column)
{
	const struct tally total = row_tally(crosstab, ROOT_ROW, column);

	return column->period ?: total.weight / MAX(total.samples, 1);
}

bool column_begins_event(const struct crosstab *crosstab, const struct crosstab_column *column)
{
	return column == crosstab->columns.data || column[-1].key.event != column->key.event;
}

static void append_number(struct buffer *text, const char *before, uint32_t number)
{
	buffer_printf(text, "%s%s", text->len ? ", " : "", before);
	if (number == NO_NUMBER)
		buffer_printf(text, "all");
	else
		buffer_printf(text, "%u", number);
}

static void append_place(const struct crosstab_column *column, unsigned int axes, bool is_long,
			 struct buffer *text)
{
	if (axes & AXIS_CPU)
		append_number(text, is_long ? "Samples on CPU " : "cpu:", column->key.cpu);
	if (axes & AXIS_TGID)
		append_number(text, is_long ? "Processes with a thread group ID of " : "tgid:",
			      column->key.tgid);
	if (axes & AXIS_TID)
		append_number(text,
			      is_long ? "Processes with a thread ID of " : "tid:", column->key.tid);
}

void column_name(const struct crosstab *crosstab, const struct crosstab_column *column,
		 struct buffer *name)
{
	const unsigned int axes = crosstab->axes;

	name->len = 0;
	if (axes & AXIS_EVENT && column->is_timer)
		buffer_printf(name, "TIMER:0");
	else if (axes & AXIS_EVENT)
		buffer_printf(name, "%s:%" PRIu64, event_name_split(column->key.event).plain,
			      column_count(crosstab, column));
	append_place(column, axes, false, name);
}

static void append_event(const struct crosstab *crosstab, const struct crosstab_column *column,
			 struct buffer *text)
{
	const struct event_name name = event_name_split(column->key.event);

	if (column->is_timer) {
		buffer_printf(text, "Profiling through timer interrupt");
		return;
	}
	buffer_printf(text, "Counted %s events (recorded as %s%s) with a unit mask of ", name.plain,
		      column->key.event, column->period ? "" : "; the count is an average");
	if (*name.mask_name)
		buffer_printf(text, "%s (as given)", name.mask_name);
	else
		buffer_printf(text, "0x%02" PRIx64 " (%s)", name.unit_mask,
			      name.unit_mask ? "as given" : "No unit mask");
	buffer_printf(text, " count %" PRIu64, column_count(crosstab, column));
}

static void put_line(const char *prefix, struct buffer *line, FILE *to)
{
	fputs(prefix, to);
	put_printable(buffer_string(line), to);
	fputc('\n', to);
	line->len = 0;
}

void put_heading(const struct crosstab *crosstab, const char *prefix, FILE *to)
{
	AUTO_BUFFER struct buffer line = { 0 };
	const unsigned int axes = crosstab->axes;

	buffer_printf(&line, "CPU: %s",
		      *crosstab->machine->cpu_model ? crosstab->machine->cpu_model : "unknown");
	if (crosstab->machine->oprofile.cpu_khz)
		buffer_printf(&line, ", speed %g MHz (estimated)",
			      crosstab->machine->oprofile.cpu_khz / 1e3);
	put_line(prefix, &line, to);
	if (!(axes & AXIS_EVENT)) {
		append_event(crosstab, crosstab->columns.data, &line);
		put_line(prefix, &line, to);
	}
	vec_each(column, &crosstab->columns) {
		if (axes & AXIS_EVENT)
			append_event(crosstab, column, &line);
		append_place(column, axes, true, &line);
		put_line(prefix, &line, to);
	}
}

void put_rule(size_t width, FILE *to)
{
	while (width--)
		fputc('-', to);
	fputc('\n', to);
}
