/* The warnings and errors of OProfile's layouts. */
#include "crosstab.h"

#include <string.h>

#include "warnings.h"

struct error *explain_emptiness(const struct profile *profile)
{
	AUTO_BUFFER struct buffer events = { 0 };
	bool has_work = false, has_matches = false;

	vec_each(table, &profile->tables) {
		has_work |= table->whole.samples > 0;
		has_matches |= table->shown.samples > 0;
		buffer_printf(&events, "%s%.100s", events.len ? ", " : "", table->event);
	}
	if (!has_work)
		return error_new("%s has no samples of work yet; profile for longer, while it runs",
				 profile->request->inputs.data[0]);
	if (profile->request->filter.terms[FILTER_EVENT].typed && !has_matches)
		return error_new("no samples match the profile specification; the events are %s",
				 buffer_string(&events));
	return error_new("no samples match; leave out some of the profile specification, of the "
			 "options, or of opcontrol --image");
}

/* The profile's warnings are about all images, of which the crosstab may show few. */
static bool shows_unnamed(const struct crosstab *crosstab, const char *label)
{
	vec_each(id, &crosstab_row(crosstab, ROOT_ROW)->children) {
		if (crosstab_row(crosstab, *id)->key.kind != ROW_SYMBOL)
			continue;

		const struct crosstab_symbol *symbol = row_symbol(crosstab, *id);

		if (!symbol->function->linkage && row_is_shown(crosstab, *id, ROOT_ROW) &&
		    strstr(label, crosstab_binary(crosstab, symbol->image)->name))
			return true;
	}
	return false;
}

static struct error *pass_on_warnings(struct crosstab *crosstab, const struct profile *profile,
				      const warning_vec *found)
{
	vec_each(warning, found) {
		if (warning->topic == TOPIC_CUT && !crosstab->profile->request->with_callers)
			continue;
		if (warning->topic != TOPIC_UNNAMED ||
		    (warning->image && shows_unnamed(crosstab, warning->image)))
			TRY(warn_once(crosstab->profile, "%s", warning->text));
	}
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		if (!table->shown.samples)
			TRY(warn_once(crosstab->profile, "%s has no samples here, and so no column",
				      table->event));
		else if (crosstab->profile->request->with_callers && !table->has_stacks)
			TRY(warn_once(crosstab->profile, "%s was recorded without callers; %s",
				      table->event,
				      table_has_source(table, "xenoprof")
					      ? "xenoprof takes none"
					      : "give opcontrol --callgraph=DEPTH, or operf -g"));
	}
	return NULL;
}

struct error *crosstab_check(struct crosstab *crosstab, const warning_vec *found)
{
	const struct profile *baseline = crosstab->profile->baseline;

	vec_each(column, &crosstab->columns) {
		if (baseline && (!baseline_tally(crosstab, ROOT_ROW, column).samples ||
				 !row_tally(crosstab, ROOT_ROW, column).samples))
			return error_new("only one of the two profiles has samples of %s; "
					 "choose an event of both with event:",
					 column->key.event);
		if (!column->period && column->is_timer)
			TRY(warn_once(crosstab->profile,
				      "the samples were taken at several rates, so the "
				      "percentages go by time and not by their number"));
	}
	if (baseline)
		TRY(pass_on_warnings(crosstab, baseline, &baseline->warnings));
	return pass_on_warnings(crosstab, crosstab->profile, found);
}
