/* When things happened, for the page and for --interval. */
#pragma once

#include "profile.h"

static inline bool request_has_buckets(const struct report_request *request)
{
	return request->format->times == TIMES_IN_BUCKETS || request->interval;
}

/* Buckets are as long as the request's interval, or else of a round length that suits the span. */
void timeline_begin(struct profile *profile, struct span span);

/* These add nothing unless the request wants it. A weight is spread evenly over its span. */
MUST_CHECK struct error *timeline_add_sample(struct profile *profile, uint32_t entry,
					     const struct sample *sample);
MUST_CHECK struct error *timeline_add_unsampled(struct profile *profile, uint32_t entry,
						struct span during, uint64_t weight);
MUST_CHECK struct error *timeline_add_wait(struct profile *profile, uint32_t account,
					   struct span during, uint64_t ns);
MUST_CHECK struct error *timeline_add_loss(struct profile *profile, struct track track,
					   uint64_t time, struct tally lost);

/* Says that the recorder was running. Spans may overlap, and come in any order. */
MUST_CHECK struct error *timeline_add_recorded(struct profile *profile, struct span span);

/* Puts the samples in order of time, and merges the recorded spans. */
void timeline_finish(struct timeline *timeline);

static inline const struct track *timeline_track(const struct timeline *timeline, uint32_t id)
{
	return intern_get(&timeline->tracks, id);
}

void timeline_deinit(struct timeline *timeline);
