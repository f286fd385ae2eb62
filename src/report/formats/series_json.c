/* The intervals of a report as JSON. */
#include "series.h"

#include <inttypes.h>

#include "intervals.h"
#include "json_text.h"

static void put_row(const struct profile *profile, const struct interval_row *row, FILE *to)
{
	const struct account *account = account_of_rank(profile, row->rank);
	const struct domain *domain = profile_domain(profile, account->domain);

	fprintf(to, "{\"domain\": %u, ", domain->domid);
	json_field("domain_name", domain->name, to);
	json_field("host", account->host, to);
	fprintf(to, "\"weight\": %" PRIu64 ", \"waiting_ns\": %" PRIu64 ", \"lost\": %" PRIu64 "}",
		row->measures[MEASURE_WORK], row->measures[MEASURE_WAITING],
		row->measures[MEASURE_LOST]);
}

struct error *put_intervals_as_json(const struct profile *profile, FILE *to)
{
	CLEANUP(intervals_deinit) struct intervals intervals = { 0 };
	size_t written = 0;

	TRY(intervals_build(profile, &intervals));
	vec_each(interval, &intervals.list) {
		if (!interval->recorded_ns && !interval->row_count)
			continue;
		json_begin_item(written++, 2, to);
		fprintf(to,
			"{\"start_ns\": %" PRIu64 ", \"end_ns\": %" PRIu64
			", \"recorded_ns\": %" PRIu64 ", \"domains\": [",
			interval->span.start, interval->span.end, interval->recorded_ns);
		for (size_t i = 0; i < interval->row_count; i++) {
			json_begin_item(i, 3, to);
			put_row(profile, &interval->rows[i], to);
		}
		fputs("]}", to);
	}
	return NULL;
}
