/* When things happened, for the formats that show it. */
#pragma once

#include "profile.h"

/* Chooses a round length for the buckets, so that the span has a few hundred at most. */
void timeline_begin(struct timeline *timeline, struct span span);

MUST_CHECK struct error *timeline_add_sample(struct timeline *timeline, uint32_t entry,
					     const struct sample *sample);

/* Spreads ns of waiting evenly over a span. */
MUST_CHECK struct error *timeline_add_wait(struct timeline *timeline, uint32_t account,
					   struct span during, uint64_t ns);

/* Puts timeline->samples in order of time. */
MUST_CHECK struct error *timeline_add_unsampled(struct timeline *timeline, uint32_t entry,
						struct span during, uint64_t weight);

void timeline_sort(struct timeline *timeline);

void timeline_deinit(struct timeline *timeline);
