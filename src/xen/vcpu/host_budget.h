/*
 * What watching guests may cost dom0: one budget for the host, and its division among the guests.
 * For the collector's thread. Work is charged by the time that it took, which is free to read, and
 * four times a second the charges are corrected by the thread's CPU time, which has its wake-ups.
 */
#pragma once

#include <xprof/stream/feed.h>

#define HOST_BUDGET_PERCENT 5

struct host_budget {
	bool binds_polls; /* false if the user chose the rate: then it binds only other work */
	/* From these times on, the work so far is within its part. Neither can starve the other. */
	uint64_t polls_paid_until, other_paid_until;
	double cpu_per_ns;   /* CPU time for each nanosecond that is charged */
	double other_share;  /* of all time, for what is not the poll of a guest */
	double slowdown;     /* 1, or more while Xen's lock is contended */
	uint64_t usual_call; /* how long a hypercall takes that does not wait */
	double slow_calls;   /* the share of recent ones that did */
	uint64_t called_at;

	const struct feed *feed;
	uint64_t reviewed_at, thread_time, host_work;
	uint64_t polls, other;	/* times since the review */
	_Atomic uint64_t reads; /* likewise, of the broker's thread */
};

void host_budget_init(struct host_budget *budget, const struct feed *feed, bool binds_polls);

/* Each is for work that began at that time and ends now. They return the time. */
uint64_t host_budget_charge(struct host_budget *budget, uint64_t began);
uint64_t host_budget_charge_poll(struct host_budget *budget, uint64_t began);

/* For the broker's thread. A read cannot wait, so polls give way to it. */
void host_budget_charge_read(struct host_budget *budget, uint64_t began);

/* Other work that can wait must not begin before this time. */
static inline uint64_t host_budget_next(const struct host_budget *budget)
{
	return budget->other_paid_until;
}

static inline uint64_t host_budget_next_poll(const struct host_budget *budget)
{
	return budget->polls_paid_until;
}

/*
 * Tells how long a batch of quick control calls took. If that is long, they waited for the lock.
 * True if they waited so long that a guest would feel it.
 */
bool host_budget_time_calls(struct host_budget *budget, size_t calls, uint64_t ns);

struct budget_claim {
	double load;   /* the CPUs that a guest keeps busy */
	double wanted; /* the share of all time that its polls would take without a budget */
};

/*
 * The share of all time that a guest's polls may take for each CPU that it keeps busy. What one
 * does not want goes to the others. 0 if all can have what they want.
 */
double host_budget_divide(const struct host_budget *budget, const struct budget_claim *claims,
			  size_t count);
