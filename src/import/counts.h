/* The counts that perf read with a sample, as with -e '{A,B}:S'. Each makes a sample. */
#pragma once

#include "perf_header.h"

/* Each counter's last value. All zeroes is an empty one. */
struct count_history {
	struct intern counters;
	u64_vec values; /* in the order of the counters */
};

struct count_reader {
	struct cursor values;
	uint64_t format;
	uint64_t left;
};

struct counter_value {
	uint64_t id, value;
};

/* False if the sample has no counts, or they do not say whose they are. */
bool count_reader_init(struct count_reader *reader, const struct perf_event_attr *attr,
		       const struct perf_sample *sample);
bool count_reader_next(struct count_reader *reader, struct counter_value *count);

/* How far the counter has gone since it was last read. tid is 0 unless it counts by thread. */
MUST_CHECK struct error *count_history_advance(struct count_history *history,
					       struct counter_value count, uint32_t tid,
					       uint64_t *growth);
void count_history_deinit(struct count_history *history);
