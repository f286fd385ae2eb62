/* The report as text, for people. */
#include "formats.h"

#include <string.h>

#include "formatting.h"
#include "labels.h"
#include "rows.h"
#include "series.h"
#include "text_domains.h"

#define RECORDINGS_DESCRIBED_MAX 3
#define FEW_MARK "~"

_Static_assert(4 + SORT_KEY_COUNT <= GRID_COLUMNS_MAX, "a row's columns fit a grid");

/* Writes and empties a line that may hold untrusted names. */
static struct error *put_line(struct buffer *line, FILE *to)
{
	AUTO_BUFFER struct buffer printable = { 0 };

	append_printable(&printable, buffer_string(line));
	fprintf(to, "%s\n", buffer_string(&printable));
	line->len = 0;
	TRY_ALLOC(!line->failed && !printable.failed);
	return NULL;
}

static struct error *put_recording(const struct recording *recording, FILE *to)
{
	const struct machine_def *machine = &recording->machine;
	AUTO_BUFFER struct buffer line = { 0 };

	buffer_printf(&line, "Host      %s", *machine->host ? machine->host : UNKNOWN_NAME);
	if (*machine->xen_version)
		buffer_printf(&line, ", Xen %s", machine->xen_version);
	if (*machine->kernel_release)
		buffer_printf(&line, ", Linux %s", machine->kernel_release);
	if (machine->cpus)
		buffer_printf(&line, ", %s", format_cpus(machine).text);
	TRY(put_line(&line, to));
	if (machine->start_time)
		fprintf(to, "Recorded  %s, for %s\n", format_start(machine).text,
			format_duration(recording->end_time - machine->start_time).text);
	if (recording->folder) {
		buffer_printf(&line, "Segments  %s read from %s",
			      format_count(recording->segments).text, recording->folder);
		TRY(put_line(&line, to));
	}
	if (!*machine->command)
		return NULL;
	buffer_printf(&line, "Command   %s", recording->public_command);
	return put_line(&line, to);
}

static struct error *put_filter(const struct profile *profile, FILE *to)
{
	const struct filter *filter = &profile->request->filter;
	AUTO_BUFFER struct buffer line = { 0 };

	if (!filter_kinds_in_use(filter))
		return NULL;
	buffer_printf(&line, "Filter   ");
	for (enum filter_kind kind = 0; kind < FILTER_KIND_COUNT; kind++) {
		if (!filter->terms[kind].typed)
			continue;
		buffer_printf(&line, " %s %s", filter_option_name(kind),
			      kind == FILTER_SINCE   ? format_time(profile->window.start).text
			      : kind == FILTER_UNTIL ? format_time(profile->window.end).text
						     : filter->terms[kind].typed);
	}
	return put_line(&line, to);
}

static struct error *put_header(const struct profile *profile, FILE *to)
{
	size_t count = profile->recordings.len;
	size_t described = MIN(count, RECORDINGS_DESCRIBED_MAX);

	for (size_t i = 0; i < described; i++) {
		fputs(i ? "\n" : "", to);
		TRY(put_recording(&profile->recordings.data[i], to));
	}
	if (count > described)
		fprintf(to, "\nand %s\n", format_plural(count - described, "more recording").text);
	return put_filter(profile, to);
}

static bool counts_time(const struct table *table)
{
	return unit_is_time(table->unit);
}

static const char *weight_heading(const struct table *table)
{
	if (counts_time(table))
		return "Time";
	return strcmp(table->unit, "cycles") == 0 ? "Cycles" : "Count";
}

static void append_tally(struct buffer *line, const struct table *table, struct tally tally)
{
	buffer_printf(line, "%s", format_weight(tally.weight, table->unit).text);
	if (!counts_time(table))
		buffer_printf(line, " %s", table->unit);
	buffer_printf(line, " in %s", format_plural(tally.samples, "sample").text);
}

/* A domain with few samples has such rows, though they may not be among those shown. */
static bool has_marks(const struct table *table)
{
	const row_vec *lists[] = { &table->rows, &table->relatives[CALLERS].rows,
				   &table->relatives[CALLEES].rows };

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		vec_each(row, lists[i])
			if (has_few_samples(table, row->tally))
				return true;
	return false;
}

static void add_weight(struct grid *grid, const struct table *table, struct tally tally)
{
	char text[sizeof(FEW_MARK) + sizeof(struct short_text)];

	snprintf(text, sizeof(text), "%s%s", has_few_samples(table, tally) ? FEW_MARK : "",
		 format_weight(tally.weight, table->unit).text);
	grid_cell(grid, text);
}

static struct error *put_totals(const struct profile *profile, const struct table *table, FILE *to)
{
	AUTO_BUFFER struct buffer line = { 0 };

	buffer_printf(&line, "%s: ", table->event);
	append_tally(&line, table, table->shown);
	for (size_t i = 0; i < table->sources.len; i++) {
		bool is_last = i + 1 == table->sources.len;

		buffer_printf(&line, "%s%s",
			      !i	? ", from "
			      : is_last ? " and "
					: ", ",
			      table->sources.data[i]);
	}
	fputc('\n', to);
	TRY(put_line(&line, to));
	if (table->shown.samples != table->whole.samples ||
	    table->shown.weight != table->whole.weight) {
		buffer_printf(&line, "  The filter keeps %s of ",
			      format_share(table->shown.weight, table->whole.weight).text);
		append_tally(&line, table, table->whole);
		buffer_printf(&line, "; percentages are of what it keeps.");
		TRY(put_line(&line, to));
	}
	if (profile->folds_own && table->own.samples)
		fprintf(to,
			"  xprof's own cost, %s, is the row " OWN_COST_NAME
			"; --show-xprof opens it.\n",
			format_share(table->own.weight, table->shown.weight).text);
	if (has_marks(table))
		fprintf(to, "  " FEW_MARK " marks a figure that rests on fewer than %d samples.\n",
			FEW_SAMPLES);
	if (table->idle.samples) {
		buffer_printf(&line, "  Idle, and not counted: ");
		append_tally(&line, table, table->idle);
		buffer_printf(&line, ".");
		TRY(put_line(&line, to));
	}
	return NULL;
}

struct domain_split {
	uint32_t domain;
	struct tally layers[NO_LAYER + 1];
	struct tally total;
};

static int compare_splits(const void *left, const void *right, void *profile)
{
	const struct domain_split *a = left, *b = right;

	return COMPARE(b->total.weight, a->total.weight)
		       ?: compare_domains(profile, a->domain, b->domain);
}

static enum layer first_layer(const struct profile *profile)
{
	return profile_has_domains(profile) ? LAYER_XEN : LAYER_KERNEL;
}

static void add_split(struct grid *grid, const struct profile *profile, const struct table *table,
		      const char *label, const struct domain_split *split)
{
	if (profile_has_domains(profile))
		grid_cell(grid, label);
	for (enum layer layer = first_layer(profile); layer < LAYER_COUNT; layer++) {
		struct short_text share =
			format_share(split->layers[layer].weight, table->shown.weight);

		grid_cell(grid, split->layers[layer].samples ? share.text : NOTHING);
	}
	if (table->unsampled)
		grid_cell(grid, split->layers[NO_LAYER].weight
					? format_share(split->layers[NO_LAYER].weight,
						       table->shown.weight)
						  .text
					: NOTHING);
	grid_cell(grid, format_share(split->total.weight, table->shown.weight).text);
	add_weight(grid, table, split->total);
}

static struct error *put_matrix(const struct profile *profile, uint32_t table_id, FILE *to)
{
	const struct table *table = BY_ID(profile->tables, table_id);
	size_t count = profile->domains.keys.len, shown = 0;
	AUTO_FREE struct domain_split *splits = calloc(count, sizeof(*splits));
	struct domain_split all = { .total = table->shown };
	AUTO_GRID struct grid grid = new_grid(profile);

	TRY_ALLOC(splits);
	for (uint32_t id = 1; id <= count; id++)
		splits[id - 1].domain = id;
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct domain_split *split = &splits[context_domain(profile, context) - 1];
		uint32_t layer = entry_function(profile, entry)->layer;

		if (context->table != table_id)
			continue;
		tally_add(&split->layers[layer], entry->tally);
		tally_add(&split->total, entry->tally);
		tally_add(&all.layers[layer], entry->tally);
	}
	qsort_r(splits, count, sizeof(*splits), compare_splits, (void *)profile);

	if (profile_has_domains(profile))
		grid_column(&grid, "Domain", ALIGN_LEFT);
	for (enum layer layer = first_layer(profile); layer < LAYER_COUNT; layer++)
		grid_column(&grid, layer_name(layer), ALIGN_RIGHT);
	if (table->unsampled)
		grid_column(&grid, "unsampled", ALIGN_RIGHT);
	grid_column(&grid, "Total", ALIGN_RIGHT);
	grid_column(&grid, weight_heading(table), ALIGN_RIGHT);
	for (const struct domain_split *split = splits; split < splits + count; split++) {
		if (tally_is_empty(split->total) || !profile_has_domains(profile))
			continue;
		add_split(&grid, profile, table, *BY_ID(profile->domain_labels, split->domain),
			  split);
		shown++;
	}
	if (shown != 1)
		add_split(&grid, profile, table, "all", &all);
	fputc('\n', to);
	return grid_write(&grid, to);
}

static bool shows_key(const struct profile *profile, const struct table *table, enum sort_key key)
{
	if (key == SORT_WAIT)
		return table->is_off_cpu || profile->request->sort.len;
	return key != SORT_DOMAIN || profile->request->sort.len || profile->has_guests ||
	       profile->domains.keys.len > 1;
}

static const char *key_heading(const struct profile *profile, enum sort_key key)
{
	return key == SORT_CPU && profile->is_on_xen && !profile->has_physical_cpus
		       ? "dom0-vCPU"
		       : sort_keys[key].heading;
}

static void add_cell(struct grid *grid, const struct profile *profile, enum sort_key key,
		     struct cell cell)
{
	const bool is_dom0s =
		key == SORT_CPU && profile->has_physical_cpus && !(cell.number & PHYSICAL_CPU_MARK);
	char number[24];

	if (sort_keys[key].is_number && cell.number != NO_NUMBER) {
		snprintf(number, sizeof(number), "%s%u", is_dom0s ? "dom0-vCPU " : "",
			 (uint32_t)cell.number);
		grid_cell(grid, number);
	} else {
		grid_cell(grid, cell.text ?: key == SORT_SYMBOL ? UNKNOWN_NAME : NOTHING);
	}
}

static void add_percent(struct grid *grid, const struct table *table, struct tally tally)
{
	char percent[16];

	snprintf(percent, sizeof(percent), "%.2f%%", percent_of(tally.weight, table->shown.weight));
	grid_cell(grid, percent);
}

static struct error *put_rows(const struct profile *profile, const struct table *table,
			      const row_vec *rows, FILE *to)
{
	bool are_relatives = rows != &table->rows;
	bool has_children = profile->request->children && !are_relatives;
	const struct sort_order *sort = &profile->sort;
	size_t shown = MIN(profile->request->top ?: SIZE_MAX, rows->len);
	AUTO_GRID struct grid grid = new_grid(profile);
	bool has_operands = false;
	uint64_t rest = 0;

	for (size_t index = 0; index < shown; index++)
		has_operands |= rows->data[index].operand != NULL;
	if (has_children)
		grid_column(&grid, "Children", ALIGN_RIGHT);
	grid_column(&grid, has_children ? "Self" : "Percent", ALIGN_RIGHT);
	grid_column(&grid, "Samples", ALIGN_RIGHT);
	grid_column(&grid, weight_heading(table), ALIGN_RIGHT);
	if (has_operands)
		grid_column(&grid, "Operand", ALIGN_LEFT);
	for (size_t i = 0; i < sort->len; i++) {
		const struct sort_key_info *key = &sort_keys[sort->keys[i]];

		if (shows_key(profile, table, sort->keys[i]))
			grid_column(&grid, key_heading(profile, sort->keys[i]),
				    key->is_number ? ALIGN_RIGHT : ALIGN_LEFT);
	}
	for (size_t index = 0; index < shown; index++) {
		const struct row *row = &rows->data[index];

		if (has_children)
			add_percent(&grid, table, row->with_callees);
		add_percent(&grid, table, row->tally);
		grid_cell(&grid, format_count(row->tally.samples).text);
		add_weight(&grid, table, row->tally);
		if (has_operands)
			grid_cell(&grid, row->operand ?: NOTHING);
		for (size_t i = 0; i < sort->len; i++)
			if (shows_key(profile, table, sort->keys[i]))
				add_cell(&grid, profile, sort->keys[i], row->cells[i]);
	}
	fputc('\n', to);
	TRY(grid_write(&grid, to));
	for (size_t index = shown; index < rows->len; index++)
		rest = saturating_add(rest, rows->data[index].tally.weight);
	if (shown < rows->len && (are_relatives || has_children))
		fprintf(to, "  and %s more\n", format_count(rows->len - shown).text);
	else if (shown < rows->len)
		fprintf(to, "  %6.2f%% in %s more\n", percent_of(rest, table->shown.weight),
			format_count(rows->len - shown).text);
	return NULL;
}

static struct error *put_relatives(const struct profile *profile, const struct table *table,
				   enum relation relation, FILE *to)
{
	const struct relatives *relatives = &table->relatives[relation];
	AUTO_BUFFER struct buffer line = { 0 };

	buffer_printf(&line, "%s of %s, which is in the stacks of %s (%s)",
		      relation == CALLERS ? "Callers" : "Callees",
		      profile->request->relatives_of[relation],
		      format_plural(relatives->total.samples, "sample").text,
		      format_share(relatives->total.weight, table->shown.weight).text);
	if (relatives->at_end.samples)
		buffer_printf(&line, ", and is the %s frame of %s (%s)",
			      relation == CALLERS ? "outermost" : "innermost",
			      format_count(relatives->at_end.samples).text,
			      format_share(relatives->at_end.weight, table->shown.weight).text);
	fputc('\n', to);
	TRY(put_line(&line, to));
	return relatives->rows.len ? put_rows(profile, table, &relatives->rows, to) : NULL;
}

static void put_findings(const struct profile *profile, FILE *to)
{
	vec_each(finding, &profile->findings)
		fprintf(to, "%s.\n    %s\n", finding->text, finding->command);
	if (profile->findings.len)
		fputc('\n', to);
}

static struct error *put_tables(const struct profile *profile, FILE *to)
{
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		TRY(put_totals(profile, table, to));
		if (!table->rows.len)
			continue;
		TRY(put_matrix(profile, *id, to));
		if (profile->request->children || !request_sums_calls(profile->request))
			TRY(put_rows(profile, table, &table->rows, to));
		for (enum relation relation = 0; relation < RELATION_COUNT; relation++)
			if (profile->request->relatives_of[relation])
				TRY(put_relatives(profile, table, relation, to));
	}
	return put_vcpus(profile, to);
}

static struct error *put_report(const struct profile *profile, FILE *to)
{
	put_findings(profile, to);
	TRY(put_header(profile, to));
	if (profile->request->interval)
		return put_intervals_as_text(profile, to);
	TRY(put_tables(profile, to));
	TRY(put_waits(profile, to));
	TRY(put_wakeups(profile, to));
	TRY(put_costs(profile, to));
	TRY(put_roles(profile, to));
	TRY(put_settings(profile, to));
	return put_lifecycles(profile, to);
}

/* A screen shows only the beginning. */
static struct error *put_live_view(const struct profile *profile, FILE *to)
{
	TRY(put_header(profile, to));
	TRY(put_waits(profile, to));
	TRY(put_lifecycles(profile, to));
	return put_tables(profile, to);
}

static struct error *write_text(const struct profile *profile, FILE *to)
{
	TRY(profile->request->is_live ? put_live_view(profile, to) : put_report(profile, to));
	if (profile->warnings.len)
		fputs("\nWhat is missing\n\n", to);
	vec_each(warning, &profile->warnings)
		fprintf(to, "  - %s\n", warning->text);
	return NULL;
}

const struct report_format text_format = {
	.name = "text",
	.holds_warnings = true,
	.folds_own = true,
	.write = write_text,
};
