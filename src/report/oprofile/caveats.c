/* What a reader of a sheet has to be told. */
#include "sheet.h"

#include <string.h>

#include "formatting.h"

struct error *explain_emptiness(const struct side_hits *side)
{
	AUTO_BUFFER struct buffer events = { 0 };
	const struct profile *profile = side->profile;
	bool has_work = false;

	vec_each(table, &profile->tables) {
		has_work |= table->whole.samples > 0;
		buffer_printf(&events, "%s%.100s", events.len ? ", " : "", table->event);
	}
	if (!has_work)
		return error_new("%s has no samples of work yet; profile for longer, while it runs",
				 side->selection->request.inputs.data[0]);
	if (side->selection->request.filter.terms[FILTER_EVENT].typed && !side->hits.len)
		return error_new("no samples match the profile specification; the events are %s",
				 buffer_string(&events));
	return error_new("no samples match; leave out some of the profile specification, of the "
			 "options, or of opcontrol --image");
}

/* The profile's warnings are about all images, of which the sheet may show few. */
static bool shows_unnamed(const struct sheet *sheet, const char *label)
{
	vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children) {
		if (sheet_item(sheet, *id)->key.kind != ITEM_SYMBOL)
			continue;

		const struct symbol *symbol = item_symbol(sheet, *id);

		if (!symbol->mangled && item_is_shown(sheet, *id, ROOT_ITEM) &&
		    strstr(label, sheet_binary(sheet, symbol->image)->name))
			return true;
	}
	return false;
}

static struct error *pass_on_warnings(struct sheet *sheet, const struct profile *profile)
{
	vec_each(warning, &profile->warnings) {
		if (warning->topic == TOPIC_CUT && sheet->options->view != VIEW_CALLS)
			continue;
		if (warning->topic != TOPIC_UNNAMED ||
		    (warning->image && shows_unnamed(sheet, warning->image)))
			TRY(sheet_warn(sheet, "%s", warning->text));
	}
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		if (!table->shown.samples)
			TRY(sheet_warn(sheet, "%s has no samples here, and so no column",
				       table->event));
		else if (sheet->options->view == VIEW_CALLS && !table->has_stacks)
			TRY(sheet_warn(sheet, "%s was recorded without callers; %s", table->event,
				       table_has_source(table, "xenoprof")
					       ? "xenoprof takes none"
					       : "give opcontrol --callgraph=DEPTH, or operf -g"));
	}
	return NULL;
}

static struct error *warn_of_missing_lines(struct sheet *sheet)
{
	uint64_t missing = 0;

	vec_each(column, &sheet->columns) {
		missing += item_tally(sheet, ROOT_ITEM, column).samples;
		vec_each(id, &sheet_item(sheet, ROOT_ITEM)->children)
			if (sheet_item(sheet, *id)->key.kind == ITEM_FILE)
				missing -= item_tally(sheet, *id, column).samples;
	}
	if (!missing)
		return NULL;
	return sheet_warn(
		sheet,
		"%s without a source line; build with -g, or give the debug files' folder "
		"with --image-path",
		format_plural(missing, "sample").text);
}

struct error *sheet_check(struct sheet *sheet)
{
	vec_each(column, &sheet->columns) {
		for (size_t side = 0; side < sheet->side_count; side++)
			if (!side_tally(sheet, ROOT_ITEM, column, side).samples)
				return error_new("only one of the two profiles has samples of %s; "
						 "choose an event of both with event:",
						 column->key.event);
		if (!column->period && column->is_timer)
			TRY(sheet_warn(sheet, "the samples were taken at several rates, so the "
					      "percentages go by time and not by their number"));
	}
	for (size_t side = 0; side < sheet->side_count; side++)
		TRY(pass_on_warnings(sheet, sheet->sides[side].profile));
	return sheet->options->view == VIEW_SOURCE ? warn_of_missing_lines(sheet) : NULL;
}
