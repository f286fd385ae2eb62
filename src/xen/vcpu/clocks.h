/* A guest's vCPUs as polls find them: their states, their times, and what no sample stands for. */
#pragma once

#include "control.h"
#include "session.h"

struct vcpu_clock {
	uint64_t cpu_time;  /* Xen's count when it was last read */
	uint64_t unsampled; /* time that it ran, for which no sample stands yet */
	uint64_t read_at;
	uint64_t slept; /* the guest's sum, as of then */
	uint32_t cpu;	/* the physical one */
	bool busy;	/* it was worth a sample */
	bool online;
	bool stepped_back;
	bool sleeps; /* when it was last found off its CPU, it was blocked */
	uint64_t elapsed, running, seen_blocked, seen_waiting; /* since its times were last sent */
};

struct guest_clocks {
	struct xen *xen;
	const struct guest *guest;
	VEC(struct vcpu_clock) vcpus;
	uint64_t cpu_time;     /* the sum of the vCPUs' */
	uint32_t online, busy; /* how many are */
	bool was_plugged;      /* Xen has another count of those that are online */
	bool met_lock;	       /* the last read waited long for it */
	uint32_t cpupool;
	double waiting_share; /* of the last few reads of a vCPU that had work */
	uint64_t seen_at;     /* by a read, or in a list */
	uint64_t slept;	      /* the time that lists which found it blocked stand for */
	uint64_t sent_at;
};

/* Every step-th vCPU, from the first. */
struct vcpu_turn {
	uint32_t first, step;
};

#define ALL_VCPUS ((struct vcpu_turn){ 0, 1 })

/* One batch serves the reads of all guests. */
MUST_CHECK struct error *clocks_batch_init(struct xen_batch *batch,
					   const struct xen_handles *handles);

/* Makes the first read. A newborn's time so far is unsampled. False if memory ran out. */
MUST_CHECK bool guest_clocks_init(struct guest_clocks *clocks, struct xen *xen,
				  const struct guest *guest, struct xen_batch *batch,
				  bool is_newborn);
void guest_clocks_deinit(struct guest_clocks *clocks);

/* One system call, which pauses nothing. False if the guest has gone. */
bool guest_clocks_read(struct guest_clocks *clocks, struct xen_batch *batch, struct vcpu_turn turn);

static inline bool domain_is_at_work(const struct domain_info *domain)
{
	return !(domain->flags & (XEN_DOMINF_blocked | XEN_DOMINF_paused | XEN_DOMINF_shutdown));
}

/* Takes a list's word that no vCPU is at work, without asking for each. */
void guest_clocks_see_asleep(struct guest_clocks *clocks, uint64_t now);

/* Stands for a read, if the guest was just seen asleep and has not run since the last. */
void guest_clocks_sleep_on(struct guest_clocks *clocks);

void guest_clocks_send_times(struct guest_clocks *clocks);
