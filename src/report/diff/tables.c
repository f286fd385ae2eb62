/* A diff as text and as JSON. */
#include "comparison.h"

#include <inttypes.h>

#include "blame.h"
#include "formats/grid.h"
#include "formats/json_text.h"
#include "formatting.h"

static const char *const side_names[SIDE_COUNT] = { "before", "after" };

static void add_row(const struct diff *diff, const struct change *change, struct grid *grid)
{
	const struct moments *sums = change->sums;
	const struct function_identity *identity = change->identity;
	const uint64_t least = MIN(sums[BEFORE].weight, sums[AFTER].weight);
	const uint64_t most = MAX(sums[BEFORE].weight, sums[AFTER].weight);
	char amount[64];

	if (diff->options.absolute)
		snprintf(amount, sizeof(amount), "%c%s", change->amount < 0 ? '-' : '+',
			 format_weight(most - least, diff->unit).text);
	else
		snprintf(amount, sizeof(amount), "%+.2f", change->amount);
	grid_cell(grid, amount);
	grid_cell(grid, is_significant(diff, change) ? "yes" : "noise");
	for (int side = 0; side < SIDE_COUNT; side++) {
		struct short_text text =
			diff->options.absolute
				? format_weight(sums[side].weight, diff->unit)
				: format_share(sums[side].weight, diff->wholes[side].weight);

		grid_cell(grid, sums[side].samples || sums[side].weight ? text.text : "-");
	}
	grid_cell(grid, *identity->domain ? identity->domain : "[host]");
	grid_cell(grid, identity->layer);
	grid_cell(grid, identity->image);
	grid_cell(grid, identity->symbol ?: UNKNOWN_NAME);
}

/* In nanoseconds, or in percent of one CPU, as the recordings may differ in length. */
static double measure(const struct diff *diff, enum side side, uint64_t ns)
{
	return diff->options.absolute ? (double)ns : percent_of(ns, diff->inputs[side].elapsed_ns);
}

static void add_state(const struct diff *diff, const struct domain_change *domain, bool is_waiting,
		      struct grid *grid)
{
	const struct domain_side *sides = domain->sides;
	const uint64_t ns[] = { is_waiting ? sides[BEFORE].waiting_ns : sides[BEFORE].running_ns,
				is_waiting ? sides[AFTER].waiting_ns : sides[AFTER].running_ns };
	const double amount = measure(diff, AFTER, ns[AFTER]) - measure(diff, BEFORE, ns[BEFORE]);
	const struct domain_side *more = &sides[amount < 0 ? BEFORE : AFTER];
	const bool has_both = sides[BEFORE].has_times && sides[AFTER].has_times;
	AUTO_BUFFER struct buffer text = { 0 };

	if (!ns[BEFORE] && !ns[AFTER])
		return;
	if (has_both && diff->options.absolute)
		buffer_printf(&text, "%c%s", amount < 0 ? '-' : '+',
			      format_duration(MAX(ns[0], ns[1]) - MIN(ns[0], ns[1])).text);
	else if (has_both)
		buffer_printf(&text, "%+.2f", amount);
	grid_cell(grid, has_both ? buffer_string(&text) : "-");
	grid_cell(grid, is_waiting && domain->is_waiting_sampled ? "sampled" : "exact");
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct short_text figure =
			diff->options.absolute
				? format_duration(ns[side])
				: format_share(ns[side], diff->inputs[side].elapsed_ns);

		grid_cell(grid, sides[side].has_times ? figure.text : "-");
	}
	grid_cell(grid, *domain->name ? domain->name : "[host]");
	grid_cell(grid, is_waiting ? "waiting" : "running");
	text.len = 0;
	if (is_waiting)
		append_blames(&text, &more->waited_for, more->domid);
	grid_cell(grid, buffer_string(&text));
	grid->cells.failed |= text.failed;
}

static struct error *put_domains(const struct diff *diff, FILE *to)
{
	AUTO_GRID struct grid grid = { 0 };

	grid_column(&grid, diff->options.absolute ? "Change" : "Points", ALIGN_RIGHT);
	grid_column(&grid, "Count", ALIGN_LEFT);
	grid_column(&grid, "Before", ALIGN_RIGHT);
	grid_column(&grid, "After", ALIGN_RIGHT);
	grid_column(&grid, "Domain", ALIGN_LEFT);
	grid_column(&grid, "State", ALIGN_LEFT);
	grid_column(&grid, "Waited for", ALIGN_LEFT);
	vec_each(domain, &diff->domains) {
		add_state(diff, domain, false, &grid);
		add_state(diff, domain, true, &grid);
	}
	if (grid.count == grid.columns)
		return NULL;
	fprintf(to, "\nEach domain's time by Xen's clock%s\n\n",
		diff->options.absolute ? "" : ", as a share of one CPU");
	TRY(grid_write(&grid, to));
	fputc('\n', to);
	return NULL;
}

static struct error *put_heading(const struct diff *diff, FILE *to)
{
	AUTO_BUFFER struct buffer text = { 0 };
	size_t significant = 0;

	for (int side = 0; side < SIDE_COUNT; side++) {
		buffer_printf(&text, side == BEFORE ? "Before: " : "After:  ");
		append_printable(&text, diff->inputs[side].path);
		buffer_printf(&text, ", %s, %s of ",
			      format_plural(diff->wholes[side].samples, "sample").text,
			      format_weight(diff->wholes[side].weight, diff->unit).text);
		append_printable(&text, diff->event);
		buffer_printf(&text, "\n");
	}
	fputs(buffer_string(&text), to);
	TRY(put_domains(diff, to));
	vec_each(change, &diff->changes)
		significant += is_significant(diff, change);
	fprintf(to,
		"%zu of %s changed beyond sampling noise. The chance that noise alone marks "
		"any is at most %g%%.\n\n",
		significant, format_plural(diff->changes.len, "row").text,
		100 * diff->options.error_rate);
	TRY_ALLOC(!text.failed);
	return NULL;
}

struct error *diff_write_text(const struct diff *diff, FILE *to)
{
	const size_t shown = MIN(diff->changes.len, diff->options.top ?: SIZE_MAX);
	AUTO_GRID struct grid grid = { 0 };

	TRY(put_heading(diff, to));
	grid_column(&grid, diff->options.absolute ? "Change" : "Points", ALIGN_RIGHT);
	grid_column(&grid, "Real?", ALIGN_LEFT);
	grid_column(&grid, "Before", ALIGN_RIGHT);
	grid_column(&grid, "After", ALIGN_RIGHT);
	grid_column(&grid, "Domain", ALIGN_LEFT);
	grid_column(&grid, "Layer", ALIGN_LEFT);
	grid_column(&grid, "Image", ALIGN_LEFT);
	grid_column(&grid, "Symbol", ALIGN_LEFT);
	for (size_t i = 0; i < shown; i++)
		add_row(diff, &diff->changes.data[i], &grid);
	TRY(grid_write(&grid, to));
	if (shown < diff->changes.len)
		fprintf(to, "(%s not shown)\n",
			format_plural(diff->changes.len - shown, "row").text);
	return NULL;
}

static void put_change(const struct diff *diff, const struct change *change, FILE *to)
{
	fputc('{', to);
	json_field("domain_name", *change->identity->domain ? change->identity->domain : NULL, to);
	json_field("layer", change->identity->layer, to);
	json_field("image", change->identity->image, to);
	json_field("symbol", change->identity->symbol, to);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		fprintf(to,
			"\"%s\": {\"samples\": %" PRIu64 ", \"weight\": %" PRIu64
			", \"percent\": %.4f}, ",
			side_names[side], change->sums[side].samples, change->sums[side].weight,
			diff_percent(diff, change->sums, side));
	fprintf(to, "\"change\": %.4f, \"p_value\": %.4g, \"significant\": %s}", change->amount,
		change->p_value, is_significant(diff, change) ? "true" : "false");
}

static void put_domain(const struct domain_change *domain, FILE *to)
{
	fputc('{', to);
	json_field("domain_name", *domain->name ? domain->name : NULL, to);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct domain_side *sums = &domain->sides[side];

		if (!sums->has_times) {
			json_field(side_names[side], NULL, to);
			continue;
		}
		fprintf(to,
			"\"%s\": {\"running_ns\": %" PRIu64 ", \"waiting_ns\": %" PRIu64
			", \"blocked_ns\": %" PRIu64 ", ",
			side_names[side], sums->running_ns, sums->waiting_ns, sums->blocked_ns);
		json_blames(&sums->waited_for, to);
		fputs("}, ", to);
	}
	fprintf(to, "\"waiting_is_sampled\": %s}", domain->is_waiting_sampled ? "true" : "false");
}

struct error *diff_write_json(const struct diff *diff, FILE *to)
{
	size_t listed = 0;

	fputs("{\"version\": 1, ", to);
	json_field("event", diff->event, to);
	json_field("unit", diff->unit, to);
	json_field("measure", diff->options.absolute ? "weight" : "share", to);
	fprintf(to, "\"error_rate\": %g,\n", diff->options.error_rate);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const warning_vec *warnings = diff_warnings(diff, side);

		fprintf(to, " \"%s\": {", side_names[side]);
		json_field("input", diff->inputs[side].path, to);
		fprintf(to, "\"elapsed_ns\": %" PRIu64 ", ", diff->inputs[side].elapsed_ns);
		fprintf(to, "\"samples\": %" PRIu64 ", \"weight\": %" PRIu64 ", \"warnings\": [",
			diff->wholes[side].samples, diff->wholes[side].weight);
		json_warnings(warnings, to);
		fputs("]},\n", to);
	}
	fputs(" \"domains\": [", to);
	vec_each(domain, &diff->domains) {
		if (!domain->sides[BEFORE].has_times && !domain->sides[AFTER].has_times)
			continue;
		json_begin_item(listed++, 2, to);
		put_domain(domain, to);
	}
	fputs("],\n \"rows\": [", to);
	vec_each(change, &diff->changes) {
		json_begin_item((size_t)(change - diff->changes.data), 2, to);
		put_change(diff, change, to);
	}
	fputs("]}\n", to);
	return NULL;
}
