/* The report as JSON, for programs. */
#include "formats.h"

#include <inttypes.h>

#include "json_text.h"
#include "rows.h"
#include "series.h"

#define JSON_VERSION 1

static void put_domain_fields(const struct domain *domain, FILE *to)
{
	fprintf(to, "\"domain\": %u, ", domain->domid);
	json_field("domain_name", domain->name, to);
}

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
			put_domain_fields(profile_domain(profile, (uint32_t)cell.number), to);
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

static void put_account(const struct profile *profile, const struct account *account, FILE *to)
{
	const struct domain *domain = profile_domain(profile, account->domain);
	const char *method = account_is_sampled(account)   ? "sampled"
			     : account->has_untraced_times ? "counted"
							   : "traced";

	fputc('{', to);
	put_domain_fields(domain, to);
	json_field("host", account->host, to);
	json_field("uuid", *domain->uuid ? domain->uuid : NULL, to);
	json_field("vcpu_times", account->vcpus.len ? method : NULL, to);
	if (account->clock_stepped_back)
		fputs("\"clock_stepped_back\": true, ", to);
	fputs("\"vcpus\": [", to);
	for (size_t i = 0; i < account->vcpus.len; i++) {
		const struct vcpu_account *vcpu = &account->vcpus.data[i];

		json_begin_item(i, 3, to);
		fprintf(to,
			"{\"vcpu\": %u, \"running_ns\": %" PRIu64 ", \"waiting_ns\": %" PRIu64
			", \"blocked_ns\": %" PRIu64 "}",
			vcpu->vcpu, vcpu->running_ns, vcpu->waiting_ns, vcpu->blocked_ns);
	}
	fputs("]}", to);
}

static struct error *write_json(const struct profile *profile, FILE *to)
{
	fprintf(to, "{\"version\": %d,\n \"tables\": [", JSON_VERSION);
	for (size_t i = 0; i < profile->table_order.len; i++) {
		json_begin_item(i, 2, to);
		put_table(profile, BY_ID(profile->tables, profile->table_order.data[i]), to);
	}
	fputs("],\n \"domains\": [", to);
	for (size_t i = 0; i < profile->account_order.len; i++) {
		json_begin_item(i, 2, to);
		put_account(profile, BY_ID(profile->accounts, profile->account_order.data[i]), to);
	}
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
