/* The report as JSON, for programs. */
#include "formats.h"

#include <inttypes.h>

#include "json_domains.h"
#include "json_text.h"
#include "rows.h"
#include "series.h"

#define JSON_VERSION 1

static void put_tally(const struct table *table, const char *prefix, struct tally tally, FILE *to)
{
	fprintf(to, "\"%ssamples\": %" PRIu64 ", \"%sweight\": %" PRIu64 ", \"%spercent\": %.4f",
		prefix, tally.samples, prefix, tally.weight, prefix,
		percent_of(tally.weight, table->shown.weight));
}

static void put_cells(const struct profile *profile, const struct row *row, FILE *to)
{
	for (size_t i = 0; i < profile->sort.len; i++) {
		enum sort_key key = profile->sort.keys[i];
		struct cell cell = row->cells[i];

		if (key == SORT_DOMAIN)
			json_domain_fields(profile_domain(profile, (uint32_t)cell.number), to);
		else if (key == SORT_SERVES)
			json_service_fields(
				cell.text ? profile_service(profile, (uint32_t)cell.number) : NULL,
				to);
		else if (key == SORT_CPU && cell.number & PHYSICAL_CPU_MARK)
			fprintf(to, "\"cpu\": %u, \"cpu_is_physical\": true, ",
				(uint32_t)cell.number);
		else if (sort_keys[key].is_number && cell.number != NO_NUMBER)
			fprintf(to, "\"%s\": %" PRIu64 ", ", sort_keys[key].name, cell.number);
		else
			json_field(sort_keys[key].name, cell.text, to);
	}
}

static void put_rows(const struct profile *profile, const struct table *table, const row_vec *rows,
		     FILE *to)
{
	fputs(", \"rows\": [", to);
	vec_each(row, rows) {
		json_begin_item((size_t)(row - rows->data), 3, to);
		fputc('{', to);
		put_cells(profile, row, to);
		if (row->operand)
			json_field("operand", row->operand, to);
		put_tally(table, "", row->tally, to);
		if (profile->request->children && rows == &table->rows) {
			fputs(", ", to);
			put_tally(table, "children_", row->with_callees, to);
		}
		if (has_few_samples(table, row->tally))
			fputs(", \"few_samples\": true", to);
		fputc('}', to);
	}
	fputc(']', to);
}

static void put_relatives(const struct profile *profile, const struct table *table,
			  enum relation relation, FILE *to)
{
	const struct relatives *relatives = &table->relatives[relation];

	fprintf(to, ",\n   \"%s\": {", relation == CALLERS ? "callers" : "callees");
	json_field("symbol", profile->request->relatives_of[relation], to);
	put_tally(table, "", relatives->total, to);
	fputs(", ", to);
	put_tally(table, relation == CALLERS ? "outermost_" : "self_", relatives->at_end, to);
	put_rows(profile, table, &relatives->rows, to);
	fputc('}', to);
}

static void put_table(const struct profile *profile, const struct table *table, FILE *to)
{
	fputc('{', to);
	json_field("event", table->event, to);
	json_field("unit", table->unit, to);
	json_list_field("sources", (const char *const *)table->sources.data, table->sources.len,
			to);
	fprintf(to,
		"\"samples\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"idle_samples\": %" PRIu64
		", \"idle_weight\": %" PRIu64,
		table->shown.samples, table->lost, table->idle.samples, table->idle.weight);
	if (table->own.samples)
		fprintf(to, ", \"xprof_samples\": %" PRIu64 ", \"xprof_weight\": %" PRIu64,
			table->own.samples, table->own.weight);
	if (table->unsampled)
		fprintf(to, ", \"unsampled_weight\": %" PRIu64, table->unsampled);
	put_rows(profile, table, &table->rows, to);
	for (enum relation relation = 0; relation < RELATION_COUNT; relation++)
		if (profile->request->relatives_of[relation])
			put_relatives(profile, table, relation, to);
	fputc('}', to);
}

static struct error *write_json(const struct profile *profile, FILE *to)
{
	fprintf(to, "{\"version\": %d,\n \"tables\": [", JSON_VERSION);
	for (size_t i = 0; i < profile->table_order.len; i++) {
		json_begin_item(i, 2, to);
		put_table(profile, BY_ID(profile->tables, profile->table_order.data[i]), to);
	}
	fputs("],\n \"domains\": [", to);
	json_domains(profile, to);
	fputs("],\n \"findings\": [", to);
	json_findings(profile, to);
	if (profile->request->interval) {
		fputs("],\n \"intervals\": [", to);
		TRY(put_intervals_as_json(profile, to));
	}
	fputs("],\n \"warnings\": [", to);
	json_warnings(&profile->warnings, to);
	fputs("]}\n", to);
	return NULL;
}

const struct report_format json_format = {
	.name = "json",
	.holds_warnings = true,
	.write = write_json,
};
