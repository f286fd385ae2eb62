/* A profile cut into what a store keeps: a pprof for each series and minute. */
#pragma once

#include "profile.h"

#define SLICE_INTERVAL (60 * NS_PER_S)
#define SLICE_LABELS_MAX 8
/* Before compression. Pyroscope takes 4 MiB, but its rate limit lets only 2 through at once. */
#define SLICE_MAX_BYTES (1U << 20)

struct slice_label {
	const char *name, *value;
};

struct slice {
	struct slice_label labels[SLICE_LABELS_MAX]; /* sorted by name; no value is empty */
	size_t label_count;
	uint64_t time;
	struct buffer pprof;
	size_t plain_size;
};

struct slice_visitor {
	/* The slice lasts only for the call. */
	struct error *(*visit)(void *context, const struct slice *slice);
	void *context;
};

/* Oldest first. The profile must have buckets of SLICE_INTERVAL. */
MUST_CHECK struct error *slices_visit(const struct profile *profile, struct slice_visitor visitor);
