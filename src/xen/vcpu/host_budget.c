/* Keeps the account of what watching guests costs dom0, and divides what it may cost. */
#include "host_budget.h"

/* Polls are planned for the aim, and held back only at the bound. Both leave a margin. */
#define BOUND (0.96 * HOST_BUDGET_PERCENT / 100)
#define AIM (0.88 * HOST_BUDGET_PERCENT / 100)
#define MOST_FOR_OTHER_WORK (BOUND / 2)
#define MAX_DEBT (2 * NS_PER_S)
#define MAX_SAVED (500 * NS_PER_MS)
#define REVIEW_INTERVAL (250 * NS_PER_MS)
/* Work that took longer was held up, as by Ctrl-Z. */
#define MAX_CHARGE (25 * NS_PER_MS)
/* The thread also drains dom0's samples. What it uses beyond this is taken to be for those. */
#define MAX_CPU_PER_NS 1.5

/* A system call costs as much as several hypercalls in it, and cold caches multiply both. */
#define CALLS_PER_ENTRY 8
#define SLOW_CALL_FACTOR 8
#define SLOW_CALL_MARGIN (50 * NS_PER_US)
#define CALLS_REMEMBERED 64
/* Backing off begins when this share of the calls wait, and is at its most at twice that. */
#define CONTENDED 0.1
#define MAX_SLOWDOWN 4.0
#define MAX_OVERRUN 8.0
#define MAX_DIVISION_PASSES 8

void host_budget_init(struct host_budget *budget, bool binds_polls)
{
	*budget = (struct host_budget){ .binds_polls = binds_polls,
					.cpu_per_ns = 1.5,
					.slowdown = 1,
					.overrun = 1,
					.reviewed_at = monotonic_ns(),
					.thread_time = clock_ns(CLOCK_THREAD_CPUTIME_ID) };
}

static double left_for_polls(const struct host_budget *budget, double whole)
{
	return (whole - MIN(budget->other_share * budget->cpu_per_ns, MOST_FOR_OTHER_WORK)) /
	       budget->slowdown;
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
		pay(&budget->polls_paid_until, now, polls / left_for_polls(budget, BOUND));
	pay(&budget->other_paid_until, now,
	    other / (budget->binds_polls ? MOST_FOR_OTHER_WORK : BOUND));
}

static void review(struct host_budget *budget, uint64_t now)
{
	const uint64_t thread_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const double charged = (double)MAX(budget->polls + budget->other, 1);
	const double ratio =
		MIN((double)(thread_time - budget->thread_time) / charged, MAX_CPU_PER_NS);
	const double other_share = (double)budget->other / (double)(now - budget->reviewed_at);

	pay_for(budget, now, (ratio - budget->cpu_per_ns) * (double)budget->polls,
		(ratio - budget->cpu_per_ns) * (double)budget->other);
	budget->cpu_per_ns += (ratio - budget->cpu_per_ns) / 4;
	budget->other_share += (other_share - budget->other_share) / 4;
	budget->slowdown =
		1 + (MAX_SLOWDOWN - 1) * MIN(MAX(budget->slow_calls / CONTENDED - 1, 0), 1);
	/* Polls that are held back come unevenly, so it is better to plan fewer. */
	budget->overrun = budget->polls_paid_until > now - MIN(now, MAX_SAVED / 4)
				  ? MIN(budget->overrun * 1.2, MAX_OVERRUN)
				  : MAX(budget->overrun / 1.05, 1);
	budget->reviewed_at = now;
	budget->thread_time = thread_time;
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

/* Xen does not queue for the lock, nor say that it was taken: the caller tries again. */
void host_budget_time_calls(struct host_budget *budget, size_t calls, uint64_t ns)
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
}

double host_budget_divide(const struct host_budget *budget, const struct budget_claim *claims,
			  size_t count)
{
	const double available =
		left_for_polls(budget, AIM) / MAX(budget->cpu_per_ns, 0.1) / budget->overrun;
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
