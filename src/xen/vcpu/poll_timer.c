/* Spaces a guest's polls by what its pauses cost, and bounds the weight of a sample. */
#include "poll_timer.h"

/* Time that must pass for each unit of pause: the bound, with a margin, and the aim within it. */
#define BOUND_RATIO (100 / PAUSE_BUDGET_PERCENT + 5)
#define AIM_RATIO (BOUND_RATIO + 4)
/* How much unused budget may be saved up. */
#define MAX_SAVED NS_PER_S
#define OUTLIER (2 * NS_PER_MS)
#define CATCH_UP_SAMPLES 8
/* However rare the budget makes polls, a function is not charged for more on one sight of it. */
#define MAX_WEIGHT (2 * NS_PER_S)

void poll_timer_init(struct poll_timer *timer, uint64_t frequency, uint64_t now, uint64_t seed)
{
	*timer = (struct poll_timer){
		.interval = NS_PER_S / (frequency ? frequency : DEFAULT_POLL_FREQUENCY),
		.turns = 1,
		.adapts = !frequency,
		.earliest = now,
		.polled_at = now,
		.random = seed | 1,
	};
}

/* From a half to one and a half times: no loop or timer in the guest can keep step with that. */
static uint64_t jitter(struct poll_timer *timer, uint64_t interval)
{
	timer->random ^= timer->random << 13;
	timer->random ^= timer->random >> 7;
	timer->random ^= timer->random << 17;
	return interval / 2 + timer->random % (interval + 1);
}

static uint64_t shortest_interval(const struct poll_timer *timer)
{
	return MAX(timer->interval / timer->turns, 1);
}

uint64_t poll_timer_own_interval(const struct poll_timer *timer)
{
	return MAX(MAX(shortest_interval(timer), timer->for_idleness),
		   MAX(timer->typical_pause * AIM_RATIO, timer->for_neighbours));
}

uint64_t poll_timer_interval(const struct poll_timer *timer)
{
	return MAX(poll_timer_own_interval(timer), timer->for_host);
}

uint64_t poll_timer_usual_weight(const struct poll_timer *timer)
{
	uint64_t usual = MAX(poll_timer_interval(timer), timer->typical_run);

	return MIN(MAX(3 * usual, timer->planned_gap + usual) * timer->turns, MAX_WEIGHT);
}

uint64_t poll_timer_weight(const struct poll_timer *timer, uint64_t unsampled)
{
	uint64_t usual = poll_timer_usual_weight(timer);
	uint64_t ordinary = MIN(unsampled, usual);
	uint64_t share = MIN((unsampled - ordinary) / CATCH_UP_SAMPLES, 2 * usual);

	return MIN(ordinary + share, MAX_WEIGHT);
}

bool poll_timer_can_afford(const struct poll_timer *timer, uint64_t now)
{
	return !timer->adapts || timer->earliest + timer->typical_pause * BOUND_RATIO <= now;
}

enum unsampled_reason poll_timer_shortfall(const struct poll_timer *timer)
{
	const uint64_t shortest = shortest_interval(timer);

	if (timer->for_host > MAX(2 * shortest, poll_timer_own_interval(timer)))
		return UNSAMPLED_HOST_BUDGET;
	if (timer->for_idleness > MAX(shortest, timer->typical_pause * AIM_RATIO))
		return UNSAMPLED_BURSTS;
	if (MAX(poll_timer_own_interval(timer), timer->planned_gap) > 2 * shortest &&
	    timer->typical_pause)
		return UNSAMPLED_PAUSE_BUDGET;
	return 2 * timer->typical_gap > 3 * poll_timer_interval(timer) ? UNSAMPLED_SLOW_POLLS
								       : UNSAMPLED_BURSTS;
}

static uint64_t choose_gap(struct poll_timer *timer, uint64_t from, uint64_t now, uint64_t pause)
{
	if (!timer->adapts)
		return jitter(timer, shortest_interval(timer));

	/* A slow average that discounts outliers keeps the gaps, and so the weights, even. */
	if (pause)
		timer->typical_pause = (7 * timer->typical_pause +
					MIN(pause, 4 * timer->typical_pause + OUTLIER)) /
				       8;

	/* The pause to come is paid for before it is taken, and so is the one at the very end. */
	uint64_t reserve = 2 * timer->typical_pause * BOUND_RATIO;

	timer->earliest =
		MAX(timer->earliest, now - MIN(now, MAX_SAVED + reserve)) + pause * BOUND_RATIO;

	uint64_t interval = poll_timer_interval(timer);
	uint64_t affordable = timer->earliest + reserve;

	/* One long pause is repaid over several gaps: a single long gap would overweight one
	 * sample. */
	if (affordable > from + interval)
		interval = MIN(affordable - from, MAX(4 * interval, (affordable - from) / 4));
	return jitter(timer, interval);
}

uint64_t poll_timer_next(struct poll_timer *timer, uint64_t due, uint64_t now, uint64_t pause)
{
	/* Counting from when it was due keeps the rate, but a long delay is not made up for. */
	uint64_t from = now < due + poll_timer_interval(timer) ? due : now;
	uint64_t gap = now - timer->polled_at;
	uint64_t usual = poll_timer_usual_weight(timer);
	uint64_t run = MIN(gap - MIN(gap, timer->last_pause), usual);

	/* Slowly, and without outliers: uneven weights make a profile noisier. */
	timer->typical_run = (15 * timer->typical_run + run) / 16;
	timer->typical_gap = (7 * timer->typical_gap + MIN(gap, timer->last_pause + 2 * usual)) / 8;
	timer->polled_at = now;
	timer->last_pause = pause;
	timer->planned_gap = choose_gap(timer, from, now, pause);
	return from + timer->planned_gap;
}
