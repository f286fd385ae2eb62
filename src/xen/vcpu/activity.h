/* How busy a guest is, from its CPU time in the lists of domains, and so how seldom to poll it. */
#pragma once

#include <xprof/base/base.h>

/*
 * How often Xen lists the domains while a guest is idle. With jitter the gaps stay under 100 ms,
 * so a burst of that length is always found at work.
 */
#define IDLE_INTERVAL (62 * NS_PER_MS)
/* Running for this long between two lists, and for a tenth of the time, is a burst. */
#define BURST_NS (10 * NS_PER_MS)
/* A shorter time says too little of the load. */
#define LEAST_UPDATE_GAP (2 * BURST_NS)

struct activity {
	uint64_t cpu_time, seen_at;
	uint64_t ran;	      /* between the last two updates */
	double load;	      /* the CPUs that it keeps busy, over about a second */
	double latest_load;   /* and between the last two updates */
	uint64_t alert_until; /* one burst is often followed by another */
};

void activity_init(struct activity *activity, uint64_t cpu_time, uint32_t runnable_vcpus,
		   uint64_t now);
void activity_update(struct activity *activity, uint64_t cpu_time, uint64_t now);

static inline double activity_load(const struct activity *activity)
{
	return MAX(activity->load, activity->latest_load);
}

static inline bool activity_is_alert(const struct activity *activity)
{
	return activity->seen_at < activity->alert_until;
}

/* The gap between polls that it is worth: from 0, for the full rate, to IDLE_INTERVAL. */
uint64_t activity_interval(const struct activity *activity);
