/* Turns the timeline's buckets into a list of intervals, each with a row for a domain. */
#include "intervals.h"

#include "timeline.h"

struct row_builder {
	const struct profile *profile;
	uint32_t table;
	struct map ranks;   /* plus one, by the accounts that are shown */
	struct map row_ids; /* by bucket and rank */
};

static void row_builder_deinit(struct row_builder *builder)
{
	map_deinit(&builder->ranks);
	map_deinit(&builder->row_ids);
}

static struct error *add_series(struct row_builder *builder, enum series_kind kind,
				enum measure measure, struct intervals *out)
{
	const struct timeline *timeline = &builder->profile->timeline;

	vec_each(cell, &timeline->series[kind].cells) {
		const struct track *track = timeline_track(timeline, cell->subject);
		const uint32_t rank = (uint32_t)map_get(&builder->ranks, track->account);
		const uint64_t key = pair_key(cell->bucket, rank);
		const struct interval_row empty = { .bucket = cell->bucket, .rank = rank - 1 };

		if (!rank || (track->table && track->table != builder->table))
			continue;
		if (!map_get(&builder->row_ids, key))
			TRY_ALLOC(vec_push(&out->rows, empty) &&
				  map_put(&builder->row_ids, key, out->rows.len));
		BY_ID(out->rows, map_get(&builder->row_ids, key))->measures[measure] =
			measure == MEASURE_LOST ? cell->tally.samples : cell->tally.weight;
	}
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct interval_row *a = left, *b = right;

	return COMPARE(a->bucket, b->bucket) ?: COMPARE(a->rank, b->rank);
}

static struct error *gather_rows(const struct profile *profile, struct intervals *out)
{
	CLEANUP(row_builder_deinit) struct row_builder builder = { .profile = profile };

	builder.table = profile_main_table(profile);
	if (!builder.table && profile->table_order.len)
		builder.table = profile->table_order.data[0];
	out->table = builder.table ? BY_ID(profile->tables, builder.table) : NULL;
	for (uint32_t rank = 0; rank < profile->account_order.len; rank++)
		TRY_ALLOC(map_put(&builder.ranks, profile->account_order.data[rank], rank + 1));
	TRY(add_series(&builder, SERIES_OF_WORK, MEASURE_WORK, out));
	TRY(add_series(&builder, SERIES_OF_WAITS, MEASURE_WAITING, out));
	TRY(add_series(&builder, SERIES_OF_LOSSES, MEASURE_LOST, out));
	vec_sort(&out->rows, compare_rows);
	return NULL;
}

static struct error *extend_to(const struct timeline *timeline, uint64_t bucket,
			       struct intervals *out)
{
	while (out->list.len <= bucket) {
		const uint64_t start = timeline->start + out->list.len * timeline->bucket_ns;
		const struct span span = { start, saturating_add(start, timeline->bucket_ns) };

		TRY_ALLOC(vec_push(&out->list, (struct interval){ .span = span }));
	}
	return NULL;
}

struct error *intervals_build(const struct profile *profile, struct intervals *out)
{
	const struct timeline *timeline = &profile->timeline;

	TRY(gather_rows(profile, out));
	vec_each(span, &timeline->recorded) {
		const uint64_t last = (span->end - 1 - timeline->start) / timeline->bucket_ns;

		TRY(extend_to(timeline, last, out));
		for (uint64_t i = (span->start - timeline->start) / timeline->bucket_ns; i <= last;
		     i++) {
			const struct span inside = span_within(*span, out->list.data[i].span);

			out->list.data[i].recorded_ns += inside.end - inside.start;
		}
	}
	if (out->list.len)
		BY_ID(out->list, out->list.len)->span.end =
			BY_ID(timeline->recorded, timeline->recorded.len)->end;
	vec_each(row, &out->rows) {
		TRY(extend_to(timeline, row->bucket, out));

		struct interval *interval = &out->list.data[row->bucket];

		interval->rows = interval->rows ?: row;
		interval->row_count++;
	}
	return NULL;
}

void intervals_deinit(struct intervals *intervals)
{
	vec_deinit(&intervals->list);
	vec_deinit(&intervals->rows);
}
