/* A source of samples, as the collector's loop drives it. It sends what it takes to the feed. */
#pragma once

#include <xprof/feed.h>

struct source {
	const struct source_ops *ops;
	int fd;	       /* poll when this is readable; -1 for none */
	uint64_t due;  /* and at this time. poll sets both anew. */
	bool finished; /* all that it watched has gone */
};

struct source_ops {
	struct error *(*start)(struct source *source);
	/* An error ends the recording. */
	struct error *(*poll)(struct source *source);
	/* Stops sampling, and sends what is left. Called only after a successful start. */
	struct error *(*stop)(struct source *source);
	void (*destroy)(struct source *source);
};

typedef VEC(struct source *) source_vec;

/* Destroys the source if it cannot be added. */
MUST_CHECK static inline struct error *source_vec_adopt(source_vec *sources, struct source *source)
{
	if (vec_push(sources, source))
		return NULL;
	source->ops->destroy(source);
	return error_no_memory();
}

/* An event, in perf_event_open's terms. Each source encodes it for its own counters. */
struct event {
	char name[128];
	const char *unit;
	uint32_t type;
	uint64_t config;
	bool exclude_user, exclude_kernel;
};

typedef VEC(struct event) event_vec;

/* How often to sample: every count events if that is not 0, or else frequency times a second. */
struct rate {
	uint64_t frequency;
	uint64_t count;
};

#define DEFAULT_FREQUENCY 999
