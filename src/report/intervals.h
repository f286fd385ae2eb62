/* The time series of --interval: each domain's work in the main table, its waiting and its losses.
 */
#pragma once

#include "profile.h"

enum measure {
	MEASURE_WORK,	 /* weight */
	MEASURE_WAITING, /* for a CPU, in nanoseconds */
	MEASURE_LOST,	 /* samples */
	MEASURE_COUNT,
};

struct interval_row {
	uint32_t bucket;
	uint32_t rank; /* of the account in the profile's order */
	uint64_t measures[MEASURE_COUNT];
};

struct interval {
	struct span span;
	uint64_t recorded_ns; /* of the span; 0 if the recorder was not running */
	const struct interval_row *rows;
	size_t row_count; /* domains with nothing have no row */
};

struct intervals {
	const struct table *table; /* or NULL */
	VEC(struct interval) list; /* by bucket */
	VEC(struct interval_row) rows;
};

MUST_CHECK struct error *intervals_build(const struct profile *profile, struct intervals *out);
void intervals_deinit(struct intervals *intervals);

static inline const struct account *account_of_rank(const struct profile *profile, uint32_t rank)
{
	return BY_ID(profile->accounts, profile->account_order.data[rank]);
}
