/* Gives each chosen entry its column, and lets the format add it to rows. */
#include "crosstab.h"

#include <string.h>

#include "warnings.h"

struct error *add_row(struct crosstab *crosstab, struct row_key key, struct source_line place,
		      uint32_t *id)
{
	TRY_ALLOC(*id = intern_add(&crosstab->row_keys, &key, sizeof(key)));
	if (*id <= crosstab->rows.len)
		return NULL;
	TRY_ALLOC(vec_push(&crosstab->rows, (struct crosstab_row){ .key = key, .place = place }));
	if (key.parent && key.kind != ROW_CALLERS && key.kind != ROW_CALLEES)
		TRY_ALLOC(vec_push(&BY_ID(crosstab->rows, key.parent)->children, *id));
	return NULL;
}

struct error *add_to_row(const struct posting *posting, uint32_t row)
{
	struct crosstab *crosstab = posting->crosstab;
	const uint64_t key = cell_key(row, posting->column, posting->profile != crosstab->profile);

	if (!map_get(&crosstab->cell_ids, key))
		TRY_ALLOC(vec_push(&crosstab->cells, (struct tally){ 0 }) &&
			  map_put(&crosstab->cell_ids, key, crosstab->cells.len));
	tally_add(BY_ID(crosstab->cells, map_get(&crosstab->cell_ids, key)), posting->entry->tally);
	return NULL;
}

struct error *post_row(const struct posting *posting, struct row_key key, struct source_line place,
		       uint32_t *id)
{
	TRY(add_row(posting->crosstab, key, place, id));
	return add_to_row(posting, *id);
}

struct error *post_address(const struct posting *posting, uint32_t parent)
{
	const struct function_site *site = BY_ID(posting->profile->sites, posting->function);
	const uint64_t offset = profile_function(posting->profile, posting->function)->offset;
	const struct row_key key = { ROW_ADDRESS, parent, posting->app, posting->symbol,
				     offset - site->start };
	uint32_t id;

	return post_row(posting, key, site->line, &id);
}

static struct error *find_column(struct posting *posting)
{
	struct crosstab *crosstab = posting->crosstab;
	const struct profile *profile = posting->profile;
	const struct context *context = profile_context(profile, posting->entry->context);
	const struct table *table = BY_ID(profile->tables, context->table);
	const uint32_t separate = crosstab->profile->baseline ? 0 : posting->separate;
	const uint64_t period = profile->periods.data[posting->entry - profile->entries.data];
	struct crosstab_column column = {
		.key = { table->event, separate & SEPARATE_CPU ? context->cpu : NO_NUMBER,
			 separate & SEPARATE_PROCESS ? context->pid : NO_NUMBER,
			 separate & SEPARATE_THREAD ? context->tid : NO_NUMBER, 0 },
		.rank = context->table,
		.is_timer = unit_is_time(table->unit),
		.period = period,
	};
	struct event_name name;

	if (crosstab->options->merged & SEPARATE_UNIT_MASK) {
		name = event_name_split(table->event);
		column.key.event = name.without_mask;
	}
	TRY(profile_keep(crosstab->profile, &column.key.event));
	column.id = intern_add(&crosstab->column_keys, &column.key, sizeof(column.key));
	TRY_ALLOC(column.id && column.id < INT32_MAX);
	if (column.id > crosstab->columns.len)
		TRY_ALLOC(vec_push(&crosstab->columns, column));
	if (BY_ID(crosstab->columns, column.id)->period != period)
		BY_ID(crosstab->columns, column.id)->period = 0;
	posting->column = column.id;
	return NULL;
}

/*
 * Beside xenoprof the recorder always samples dom0 by a timer. Nobody asked opcontrol for that, and
 * a second pair of columns would shift the fields that scripts read. Gives its table, or 0.
 */
static uint32_t find_extra_timer(const struct profile *profile)
{
	bool has_xenoprof = false;
	uint32_t timer = 0;

	vec_each(recording, &profile->recordings)
		if (!recording->machine.oprofile.is_set ||
		    strstr(recording->machine.command, "cpu-clock"))
			return 0;
	vec_each(id, &profile->table_order) {
		const struct table *table = BY_ID(profile->tables, *id);

		has_xenoprof |= table->shown.samples && table_has_source(table, "xenoprof");
		if (strcmp(table->event, "cpu-clock") == 0 && !table_has_source(table, "vcpu"))
			timer = *id;
	}
	return has_xenoprof && !profile->request->filter.terms[FILTER_EVENT].typed ? timer : 0;
}

static struct error *post_entries(struct crosstab *crosstab, const struct profile *profile,
				  struct error *(*post)(const struct posting *posting))
{
	const uint32_t extra_timer = find_extra_timer(profile);
	struct posting posting = { .crosstab = crosstab, .profile = profile };

	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		const struct machine_def *machine = &entry_recording(profile, entry)->machine;

		if (!entry->tally.samples)
			continue;

		/* Also for those that are not chosen, so that the XML keeps its order in any
		 * choice. */
		posting.separate = machine->oprofile.separate & ~crosstab->options->merged;
		TRY(add_binary(crosstab, profile,
			       application_of(profile, entry->context,
					      entry_function(profile, entry), posting.separate),
			       &posting.app));
		if (context->table == extra_timer || !entry_is_chosen(profile, entry))
			continue;
		posting.function = BY_ID(profile->nodes, entry->node)->function;
		posting.symbol = symbol_id(&posting, posting.function);

		/* A call graph needs every sample to show the callers and callees of a few. */
		if (!profile->request->with_callers &&
		    !symbol_is_wanted(crosstab->options, BY_ID(crosstab->symbols, posting.symbol)))
			continue;
		crosstab->machine = machine;
		crosstab->has_guests |=
			profile_domain(profile, context_domain(profile, context))->is_guest;
		posting.entry = entry;
		TRY(find_column(&posting));
		TRY(add_to_row(&posting, ROOT_ROW));
		TRY(post(&posting));
	}
	if (!posting.entry)
		return explain_emptiness(profile);
	if (!extra_timer)
		return NULL;
	return warn_once(crosstab->profile, "a timer also sampled dom0, with its programs; add "
					    "event:cpu-clock to see that");
}

static void warning_vec_deinit(warning_vec *warnings)
{
	vec_deinit(warnings);
}

struct error *crosstab_build(struct profile *profile,
			     struct error *(*post)(const struct posting *posting))
{
	CLEANUP(warning_vec_deinit) warning_vec found = profile->warnings;
	struct crosstab *crosstab = profile->crosstab = calloc(1, sizeof(*crosstab));
	uint32_t root;

	profile->warnings = (warning_vec){ 0 };
	TRY_ALLOC(crosstab);
	crosstab->profile = profile;
	crosstab->options = profile->request->oprofile;
	TRY(add_row(crosstab, (struct row_key){ 0 }, (struct source_line){ 0 }, &root));
	TRY(add_symbols(crosstab));
	if (profile->baseline)
		TRY(post_entries(crosstab, profile->baseline, post));
	TRY(post_entries(crosstab, profile, post));
	crosstab_sort(crosstab);
	return crosstab_check(crosstab, &found);
}

void crosstab_destroy(struct crosstab *crosstab)
{
	if (!crosstab)
		return;
	intern_deinit(&crosstab->binaries);
	intern_deinit(&crosstab->symbol_keys);
	intern_deinit(&crosstab->column_keys);
	intern_deinit(&crosstab->row_keys);
	vec_deinit(&crosstab->symbols);
	for (size_t i = 0; i < ARRAY_LEN(crosstab->symbol_ids); i++)
		vec_deinit(&crosstab->symbol_ids[i]);
	vec_deinit(&crosstab->columns);
	vec_each(row, &crosstab->rows) {
		vec_deinit(&row->children);
		buffer_deinit(&row->text);
	}
	vec_deinit(&crosstab->rows);
	map_deinit(&crosstab->cell_ids);
	vec_deinit(&crosstab->cells);
	vec_deinit(&crosstab->files);
	free(crosstab);
}
