#include "formats.h"

#include <inttypes.h>

#include "rows.h"
#include "words.h"

#define JSON_VERSION 1
#define REPLACEMENT_CHARACTER 0xfffd

/* NULL is null. Control characters are escaped even where JSON allows them, for terminals. */
static void put_string(const char *text, FILE *to)
{
	const char *pending = text;

	if (!text) {
		fputs("null", to);
		return;
	}
	fputc('"', to);
	while (*text) {
		const char *start = text;
		uint32_t code_point = utf8_next(&text);
		bool needs_backslash = code_point == '"' || code_point == '\\';

		if (!needs_backslash && code_point != INVALID_UTF8 && !is_control(code_point))
			continue;
		fwrite(pending, 1, (size_t)(start - pending), to);
		if (needs_backslash)
			fprintf(to, "\\%c", *start);
		else
			fprintf(to, "\\u%04x",
				code_point == INVALID_UTF8 ? REPLACEMENT_CHARACTER : code_point);
		pending = text;
	}
	fputs(pending, to);
	fputc('"', to);
}

/* Every field but an object's last is followed by a comma. */
static void put_field(const char *name, const char *text, FILE *to)
{
	fprintf(to, "\"%s\": ", name);
	put_string(text, to);
	fputs(", ", to);
}

static void begin_item(size_t index, int indent, FILE *to)
{
	fprintf(to, "%s\n%*s", index ? "," : "", indent, "");
}

static void put_domain_fields(const struct domain *domain, FILE *to)
{
	fprintf(to, "\"domain\": %u, ", domain->domid);
	put_field("domain_name", domain->name, to);
}

static void put_row(const struct profile *profile, const struct table *table, const struct row *row,
		    FILE *to)
{
	fputc('{', to);
	for (size_t i = 0; i < profile->sort.len; i++) {
		enum sort_key key = profile->sort.keys[i];
		struct cell cell = row->cells[i];

		if (key == SORT_DOMAIN)
			put_domain_fields(profile_domain(profile, (uint32_t)cell.number), to);
		else if (sort_keys[key].is_number && cell.number != NO_NUMBER)
			fprintf(to, "\"%s\": %" PRIu64 ", ", sort_keys[key].name, cell.number);
		else
			put_field(sort_keys[key].name, cell.text, to);
	}
	fprintf(to, "\"samples\": %" PRIu64 ", \"weight\": %" PRIu64 ", \"percent\": %.4f}",
		row->tally.samples, row->tally.weight,
		percent_of(row->tally.weight, table->shown.weight));
}

static void put_table(const struct profile *profile, const struct table *table, FILE *to)
{
	fputc('{', to);
	put_field("event", table->event, to);
	put_field("unit", table->unit, to);
	fputs("\"sources\": [", to);
	for (size_t i = 0; i < table->sources.len; i++) {
		fputs(i ? ", " : "", to);
		put_string(table->sources.data[i], to);
	}
	fprintf(to,
		"], \"samples\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"idle_samples\": %" PRIu64
		", \"idle_weight\": %" PRIu64 ", \"rows\": [",
		table->shown.samples, table_lost(table), table->idle.samples, table->idle.weight);
	for (size_t i = 0; i < table->rows.len; i++) {
		begin_item(i, 3, to);
		put_row(profile, table, &table->rows.data[i], to);
	}
	fputs("]}", to);
}

static void put_account(const struct profile *profile, const struct account *account, FILE *to)
{
	const struct domain *domain = profile_domain(profile, account->domain);
	const char *method = account->has_untraced_times ? "sampled" : "traced";

	fputc('{', to);
	put_domain_fields(domain, to);
	put_field("host", account->host, to);
	put_field("uuid", *domain->uuid ? domain->uuid : NULL, to);
	put_field("vcpu_times", account->vcpus.len ? method : NULL, to);
	fputs("\"vcpus\": [", to);
	for (size_t i = 0; i < account->vcpus.len; i++) {
		const struct vcpu_account *vcpu = &account->vcpus.data[i];

		begin_item(i, 3, to);
		fprintf(to,
			"{\"vcpu\": %u, \"running_ns\": %" PRIu64 ", \"waiting_ns\": %" PRIu64
			", \"blocked_ns\": %" PRIu64 "}",
			vcpu->vcpu, vcpu->running_ns, vcpu->waiting_ns, vcpu->blocked_ns);
	}
	fputs("]}", to);
}

struct error *write_json(const struct profile *profile, FILE *to)
{
	fprintf(to, "{\"version\": %d,\n \"tables\": [", JSON_VERSION);
	for (size_t i = 0; i < profile->table_order.len; i++) {
		begin_item(i, 2, to);
		put_table(profile, BY_ID(profile->tables, profile->table_order.data[i]), to);
	}
	fputs("],\n \"domains\": [", to);
	for (size_t i = 0; i < profile->account_order.len; i++) {
		begin_item(i, 2, to);
		put_account(profile, BY_ID(profile->accounts, profile->account_order.data[i]), to);
	}
	fputs("],\n \"warnings\": [", to);
	for (size_t i = 0; i < profile->warnings.len; i++) {
		begin_item(i, 2, to);
		put_string(profile->warnings.data[i].text, to);
	}
	fputs("]}\n", to);
	return NULL;
}
