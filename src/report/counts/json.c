/* One object on one line, so that intervals can be read as they come. See xprof-stat(1). */
#include <inttypes.h>
#include <math.h>

#include "blame.h"
#include "formats/json_text.h"
#include "layout.h"

static void write_count(const struct counts *counts, const struct count *count, FILE *to)
{
	const struct event *event = count->event;

	fputc('{', to);
	json_field("event", event->name, to);
	json_field("unit", event->unit, to);
	json_field("status", count_state_name(count->state), to);
	if (count->place != NO_NUMBER)
		fprintf(to, "\"%s\": %u, ", counts->scope >= SCOPE_CPUS ? "cpu" : "tid",
			count->place);
	if (isnormal(event->scale)) {
		fprintf(to, "\"scale\": %.17g, ", event->scale);
		json_field("scaled_unit", event->scaled_unit, to);
	}
	if (count_has_value(count))
		fprintf(to, "\"count\": %" PRIu64 ", \"raw_count\": %" PRIu64, count->value,
			count->raw);
	else
		fputs("\"count\": null, \"raw_count\": null", to);
	fprintf(to,
		", \"enabled_ns\": %" PRIu64 ", \"running_ns\": %" PRIu64
		", \"percent_measured\": %.2f}",
		count->enabled_ns, count->running_ns, count_percent_measured(count));
}

static void write_domain(const struct domain_time *domain, FILE *to)
{
	fprintf(to, "{\"domain\": %u, ", domain->domid);
	json_field("domain_name", domain->name, to);
	fprintf(to, "\"running_ns\": %" PRIu64 ", \"waiting_ns\": %" PRIu64 ", ",
		domain->running_ns, domain->waiting_ns);
	json_blames(&domain->waited_for, to);
	fprintf(to, ", \"ended\": %s}", domain->has_ended ? "true" : "false");
}

struct error *counts_write_json(const struct counts *counts, FILE *to)
{
	fputs("{\"version\": 1, ", to);
	json_field("command", counts->command, to);
	fprintf(to, "\"end_time_ns\": %" PRIu64 ", \"elapsed_ns\": %" PRIu64 ", ", counts->end_time,
		counts->elapsed_ns);
	if (counts->has_usage)
		fprintf(to, "\"user_ns\": %" PRIu64 ", \"system_ns\": %" PRIu64 ", ",
			counts->user_ns, counts->system_ns);
	json_list_field("warnings", (const char *const *)counts->warnings.data,
			counts->warnings.len, to);
	fputs("\"events\": [", to);
	vec_each(count, &counts->rows) {
		fputs(count == counts->rows.data ? "" : ", ", to);
		write_count(counts, count, to);
	}
	fputs("], \"domains\": [", to);
	vec_each(domain, &counts->domains) {
		fputs(domain == counts->domains.data ? "" : ", ", to);
		write_domain(domain, to);
	}
	fputs("]}\n", to);
	return NULL;
}
