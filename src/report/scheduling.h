/* Sums domain events into the accounts: why vCPUs waited, their wake-ups, settings, and ends. */
#pragma once

#include "translate.h"

/* All zeroes but for the translator is a new one. */
struct event_adder {
	struct translator *translator;
	struct intern blame_keys, latency_keys;
	u64_vec blamed_ns, latency_counts; /* by those keys */
	struct intern slowest_keys;
	VEC(struct wakeup_summary) slowest; /* by those keys */
	struct map cpu_waits;		    /* nanoseconds, by account and physical CPU */
};

MUST_CHECK struct error *event_adder_add(struct event_adder *adder,
					 const struct domain_event *event);

/* vcpus has the id of each vCPU within its account, by account and vCPU. */
MUST_CHECK struct error *event_adder_finish(struct event_adder *adder, const struct map *vcpus);
void event_adder_deinit(struct event_adder *adder);

/* Cuts a wait down to its part in the window. False if it has none. */
bool wait_clip(struct domain_event *event, struct span window);

/* Whoever is given a report on one guest must not learn of the others. */
void wait_withhold_holder(struct vcpu_wait *wait, uint32_t waiter, const struct filter *filter);
