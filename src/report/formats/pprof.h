/* Some of a profile's samples as a profile.proto of their own. */
#pragma once

#include "profile.h"

struct pprof_sample {
	const struct entry *entry;
	struct tally tally; /* all of the entry's, or that of some stretch of time */
};

typedef VEC(struct pprof_sample) pprof_sample_vec;

static inline void pprof_sample_vec_deinit(pprof_sample_vec *samples)
{
	vec_deinit(samples);
}

struct pprof_content {
	const struct table *table; /* NULL if there are no samples */
	const char *type;	   /* the name of its weights */
	const struct pprof_sample *samples;
	size_t count;
	struct span span;

	/*
	 * A store makes a series of each set of labels. So for one, samples have no labels, and the
	 * command is the outermost frame.
	 */
	bool is_for_store;
	size_t max_depth; /* 0: any */
};

/* "cpu" for a clock, as pprof's readers expect; otherwise the event. */
const char *pprof_type(const struct table *table);

/* Appends it in gzip. *plain_size is its size without that. */
MUST_CHECK struct error *pprof_encode(const struct profile *profile,
				      const struct pprof_content *content, struct buffer *out,
				      size_t *plain_size);
