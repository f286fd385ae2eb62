/* Keeps the account of what watching guests costs dom0, and divides what it may cost. */
#include "host_budget.h"

#include <stdatomic.h>

#define BOUND (0.94 * HOST_BUDGET_PERCENT / 100)
/* Other work that can wait is held to this. What cannot wait may take more from the polls. */
#define MOST_FOR_OTHER_WORK (BOUND / 2)
#define LEAST_FOR_POLLS (BOUND / 4)
#define MAX_DEBT (2 * NS_PER_S)
/* Savings pay for the odd dear poll, as each guest's first few are. */
#define MAX_SAVED (1500 * NS_PER_MS)
/* The part of the bound that polls are planned for, with no savings and with half of them. */
#define LEAST_PACE 0.15
#define MOST_PACE 1.05
#define REVIEW_INTERVAL (250 * NS_PER_MS)
/* Work that took longer was held up, as by Ctrl-Z. */
#define MAX_CHARGE (25 * NS_PER_MS)
/* Wake-ups are not charged. What the thread uses beyond this is taken to be for dom0's sake. */
#define MAX_CPU_PER_NS 2.5

/* A system call costs as much as several hypercalls in it, and cold caches multiply both. */
#define CALLS_PER_ENTRY 8
#define SLOW_CALL_FACTOR 8
#define SLOW_CALL_MARGIN (50 * NS_PER_US)
#define LONG_WAIT NS_PER_MS
#define CALLS_REMEMBERED 64
/* Backing off begins when this share of the calls wait, and is at its most at twice that. */
#define CONTENDED 0.1
#define MAX_SLOWDOWN 4.0
#define MAX_DIVISION_PASSES 8

void host_budget_init(struct host_budget *budget, const struct feed *feed, bool binds_polls)
{
	budget->binds_polls = binds_polls;
	budget->cpu_per_ns = 1.5;
	budget->slowdown = 1;
	budget->feed = feed;
	budget->reviewed_at = monotonic_ns();
	budget->thread_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	budget->host_work = feed->host_work;
	budget->polls = budget->other = 0;
}

static double left_for_polls(const struct host_budget *budget)
{
	return MAX(BOUND - budget->other_share, LEAST_FOR_POLLS) / budget->slowdown;
}

/* A negative time is a refund. */
static void pay(uint64_t *paid_until, uint64_t now, double time)
{
	const uint64_t from = MAX(*paid_until, now - MIN(now, MAX_SAVED));

	*paid_until = MIN((uint64_t)MAX((double)from + time, 0), now + MAX_DEBT);
}

static void pay_for(struct host_budget *budget, uint64_t now, double polls, double other)
{
	if (budget->binds_polls)
		pay(&budget->polls_paid_until, now, polls / left_for_polls(budget));
	pay(&budget->other_paid_until, now,
	    other / (budget->binds_polls ? MOST_FOR_OTHER_WORK : BOUND));
}

/* The thread also drains dom0's samples, which bear their part of its wake-ups and its waiting. */
static double measure_cpu_per_ns(const struct host_budget *budget, uint64_t thread_time)
{
	const uint64_t for_host = budget->feed->host_work - budget->host_work;
	const uint64_t timed = MAX(budget->polls + budget->other + for_host, 1);

	return MIN((double)(thread_time - budget->thread_time) / (double)timed, MAX_CPU_PER_NS);
}

static void review(struct host_budget *budget, uint64_t now)
{
	const uint64_t thread_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const double ratio = measure_cpu_per_ns(budget, thread_time);
	const double other =
		ratio * (double)budget->other + (double)atomic_exchange(&budget->reads, 0);
	const double other_share = MIN(other / (double)(now - budget->reviewed_at), BOUND);

	pay_for(budget, now, (ratio - budget->cpu_per_ns) * (double)budget->polls,
		(ratio - budget->cpu_per_ns) * (double)budget->other);
	budget->cpu_per_ns += (ratio - budget->cpu_per_ns) / 4;
	budget->other_share += (other_share - budget->other_share) / 4;
	budget->slowdown =
		1 + (MAX_SLOWDOWN - 1) * MIN(MAX(budget->slow_calls / CONTENDED - 1, 0), 1);
	budget->reviewed_at = now;
	budget->thread_time = thread_time;
	budget->host_work = budget->feed->host_work;
	budget->polls = budget->other = 0;
}

static uint64_t charge(struct host_budget *budget, uint64_t began, bool is_poll)
{
	const uint64_t now = monotonic_ns();
	const uint64_t ns = MIN(now - began, MAX_CHARGE);
	const double cpu_time = (double)ns * budget->cpu_per_ns;

	*(is_poll ? &budget->polls : &budget->other) += ns;
	pay_for(budget, now, is_poll ? cpu_time : 0, is_poll ? 0 : cpu_time);
	if (now - budget->reviewed_at >= REVIEW_INTERVAL)
		review(budget, now);
	return now;
}

uint64_t host_budget_charge(struct host_budget *budget, uint64_t began)
{
	return charge(budget, began, false);
}

uint64_t host_budget_charge_poll(struct host_budget *budget, uint64_t began)
{
	return charge(budget, began, true);
}

void host_budget_charge_read(struct host_budget *budget, uint64_t began)
{
	budget->reads += MIN(monotonic_ns() - began, MAX_CHARGE);
}

/* Xen does not queue for the lock, nor say that it was taken: the caller tries again. */
bool host_budget_time_calls(struct host_budget *budget, size_t calls, uint64_t ns)
{
	const uint64_t now = monotonic_ns();
	const uint64_t units = calls + CALLS_PER_ENTRY;
	const uint64_t each = MAX(ns / units, 1);

	/* Down quickly and up slowly, so that waiting does not soon pass for usual. */
	if (!budget->usual_call)
		budget->usual_call = each;
	else if (each < budget->usual_call)
		budget->usual_call -= (budget->usual_call - each) / 4;
	else
		budget->usual_call += budget->usual_call / 64 + 1;

	const uint64_t limit = SLOW_CALL_FACTOR * budget->usual_call * units + SLOW_CALL_MARGIN;

	/* One that follows another at once finds the lock as that left it, which tells nothing. */
	if (ns > limit || now - ns > budget->called_at + SLOW_CALL_MARGIN)
		budget->slow_calls += ((ns > limit) - budget->slow_calls) / CALLS_REMEMBERED;
	budget->called_at = now;
	return ns > MAX(limit, LONG_WAIT);
}

/* Polls that are held back at the bound come unevenly, so fewer are planned as that nears. */
static double pace(const struct host_budget *budget)
{
	const uint64_t now = monotonic_ns();
	const double saved = (double)(now - MIN(now, budget->polls_paid_until)) / MAX_SAVED;

	return LEAST_PACE + (MOST_PACE - LEAST_PACE) * MIN(2 * saved, 1);
}

double host_budget_divide(const struct host_budget *budget, const struct budget_claim *claims,
			  size_t count)
{
	const double available =
		pace(budget) * left_for_polls(budget) / MAX(budget->cpu_per_ns, 0.1);
	double level = 0;

	/* The level only rises, so it is within the budget after any number of passes. */
	for (int pass = 0; pass < MAX_DIVISION_PASSES; pass++) {
		double left = available, load = 0;

		for (const struct budget_claim *claim = claims; claim < claims + count; claim++) {
			if (claim->wanted <= level * claim->load)
				left -= claim->wanted;
			else
				load += claim->load;
		}
		if (load <= 0)
			return 0;
		if (left / load <= level)
			break;
		level = left / load;
	}
	return level;
}
