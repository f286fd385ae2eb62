/* A source of samples, as the collector's loop drives it. It sends what it takes to the feed. */
#pragma once

#include <xprof/stream/feed.h>

struct source {
	const struct source_ops *ops;
	int fd;		  /* poll when this is readable; -1 for none */
	uint64_t due;	  /* and at this time. poll sets both anew. */
	uint64_t slack;	  /* how much later will do, if that saves a wake-up */
	bool is_readable; /* set by the loop: fd was so before this poll */
	bool finished;	  /* all that it watched has gone */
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

/* How often to sample: every count events if that is not 0, or else frequency times a second. */
struct rate {
	uint64_t frequency;
	uint64_t count;
};

#define DEFAULT_FREQUENCY 999
#define MOST_PRECISE 4 /* the highest precise_ip that the PMU takes */

/* An event, in perf_event_open's terms. Each source encodes it for its own counters. */
struct event {
	char name[128];
	const char *unit;
	uint32_t type;
	uint64_t config, config1, config2;
	bool exclude_user, exclude_kernel, exclude_hypervisor;
	bool exclude_host, exclude_guest, exclude_idle;
	bool is_pinned;
	uint8_t precision;
	struct rate rate; /* its own, which goes before -F and -c; or all 0 */
	bool is_default;  /* OProfile's "default", whose count nobody chose */
	char pmu[32];	  /* as sysfs names it; "" for the kinds that need none */
	double scale;	  /* if not 0, a count times this is in scaled_unit */
	char scaled_unit[16];
};

typedef VEC(struct event) event_vec;

static inline void event_vec_deinit(event_vec *events)
{
	vec_deinit(events);
}

static inline struct rate event_rate(const struct event *event, struct rate general)
{
	bool has_own = event->rate.count || event->rate.frequency;
	bool yields = event->is_default && (general.count || general.frequency);

	return has_own && !yields ? event->rate : general;
}
