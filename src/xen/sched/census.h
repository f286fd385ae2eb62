/*
 * Who ran on which physical CPU, from Xen's counts of every domain's vCPUs. It pauses nothing.
 *
 * It goes by the CPU time used between two readings, and not by who is running at a reading: on the
 * reader's own CPU that would always be dom0.
 */
#pragma once

#include <xprof/stream/domain_events.h>

#include "control.h"
#include "holders.h"
#include "scheduler.h"
#include "store.h"

/* Of the readings between which a vCPU was awake. */
struct rivalry {
	uint32_t readings;
	uint64_t elapsed;
	uint64_t ran;
	uint64_t domain_ran; /* with all its vCPUs, as a cap counts them */
	holder_vec rivals;   /* what other vCPUs ran on its CPU */
	bool was_used;	     /* so the next reading starts anew */
};

struct census_vcpu {
	uint64_t cpu_time;
	uint64_t ran; /* between the last two readings */
	uint32_t cpu, cpu_before;
	uint64_t moved_at; /* when those last differed */
	bool is_runnable, is_running, was_awake;
	struct rivalry rivalry;
};

struct census_domain {
	struct domain_key key;
	struct domain_info info;
	uint64_t ran;
	uint64_t gone_at; /* it is kept for a moment, as the last waits may be its doing */
	bool is_new, is_watched;
	VEC(struct census_vcpu) vcpus;
	char name[256]; /* "" until it is needed */
	bool had_run_when_named;

	uint64_t share_read_at;
	uint32_t scheduler; /* XEN_SCHEDULER_*, or 0 */
	struct domain_share share;
	uint16_t cap_before; /* at the reading before that */
};

struct census {
	const struct xen_handles *handles;
	struct store *store;
	struct xen_batch batch;
	bool reads_vcpus; /* otherwise it only keeps the list of domains */
	domain_info_vec listed;
	VEC(struct census_domain *) domains; /* by id */
	VEC(struct census_run) runs;
	uint64_t taken_at, elapsed;
};

/* A zeroed census needs no deinit. */
MUST_CHECK struct error *census_init(struct census *census, const struct xen_handles *handles,
				     struct store *store);
void census_deinit(struct census *census);

/* Pointers to domains hold until the next. */
MUST_CHECK struct error *census_take(struct census *census);

/* NULL if no domain has had that id of late. */
struct census_domain *census_find(const struct census *census, uint32_t domid);

/* "" if xenstore does not say. */
const char *census_name(struct census *census, uint32_t domid);

/* Reads the scheduler, weight and cap anew, if they are older than that. */
void census_read_share(const struct census *census, struct census_domain *domain, uint64_t age);

/* A cap that has just been lifted still explains the waiting before that. */
static inline uint32_t census_cap(const struct census_domain *domain)
{
	return domain->share.cap ?: domain->cap_before;
}

/*
 * Divides what a vCPU waited in an interval that has just ended. It replaces the holders, and
 * returns the part that is due to the cap. Any rest has no known cause.
 */
uint64_t census_explain(struct census_domain *domain, uint32_t vcpu, uint64_t interval,
			uint64_t waiting, holder_vec *holders);
