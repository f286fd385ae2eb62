#include "pace.h"

/* Time that must pass for each unit of pause: the bound, with a margin, and the aim within it. */
#define BOUND_RATIO (100 / PAUSE_BUDGET_PERCENT + 5)
#define AIM_RATIO (BOUND_RATIO + 4)
/* How much unused budget may be saved up. */
#define MAX_SAVED NS_PER_S
#define OUTLIER (2 * NS_PER_MS)
#define CATCH_UP_SAMPLES 8
/* However rare the budget makes polls, a function is not charged for more on one sight of it. */
#define MAX_WEIGHT (2 * NS_PER_S)

void pace_init(struct pace *pace, uint64_t frequency, uint64_t now, uint64_t seed)
{
	*pace = (struct pace){
		.interval = NS_PER_S / (frequency ? frequency : PACED_FREQUENCY),
		.adapts = !frequency,
		.earliest = now,
		.polled_at = now,
		.random = seed | 1,
	};
}

/* From a half to one and a half times: no loop or timer in the guest can keep step with that. */
static uint64_t jitter(struct pace *pace, uint64_t interval)
{
	pace->random ^= pace->random << 13;
	pace->random ^= pace->random >> 7;
	pace->random ^= pace->random << 17;
	return interval / 2 + pace->random % (interval + 1);
}

static uint64_t usual_interval(const struct pace *pace)
{
	return MAX(pace->interval, pace->typical_pause * AIM_RATIO);
}

uint64_t pace_usual_weight(const struct pace *pace)
{
	uint64_t usual = MAX(usual_interval(pace), pace->typical_gap);

	return MIN(MAX(3 * usual, pace->planned_gap + usual), MAX_WEIGHT);
}

uint64_t pace_weight(const struct pace *pace, uint64_t owed)
{
	uint64_t ordinary = MIN(owed, pace_usual_weight(pace));

	return MIN(ordinary + (owed - ordinary) / CATCH_UP_SAMPLES, MAX_WEIGHT);
}

bool pace_can_afford(const struct pace *pace, uint64_t now)
{
	return !pace->adapts || pace->earliest + pace->typical_pause * BOUND_RATIO <= now;
}

enum unsampled_reason pace_shortfall(const struct pace *pace)
{
	if (MAX(usual_interval(pace), pace->planned_gap) > 2 * pace->interval)
		return UNSAMPLED_PAUSE_BUDGET;
	return 2 * pace->typical_gap > 3 * pace->interval ? UNSAMPLED_SLOW_POLLS : UNSAMPLED_BURSTS;
}

static uint64_t choose_gap(struct pace *pace, uint64_t from, uint64_t now, uint64_t pause)
{
	if (!pace->adapts)
		return jitter(pace, pace->interval);

	/* A slow average that discounts outliers keeps the gaps, and so the weights, even. */
	if (pause)
		pace->typical_pause =
			(7 * pace->typical_pause + MIN(pause, 4 * pace->typical_pause + OUTLIER)) /
			8;

	/* The pause to come is paid for before it is taken, and so is the one at the very end. */
	uint64_t reserve = 2 * pace->typical_pause * BOUND_RATIO;

	pace->earliest =
		MAX(pace->earliest, now - MIN(now, MAX_SAVED + reserve)) + pause * BOUND_RATIO;

	uint64_t interval = usual_interval(pace);
	uint64_t affordable = pace->earliest + reserve;

	/* One long pause is repaid over several gaps: a single long gap would overweight one
	 * sample. */
	if (affordable > from + interval)
		interval = MIN(affordable - from, MAX(4 * interval, (affordable - from) / 4));
	return jitter(pace, interval);
}

uint64_t pace_next(struct pace *pace, uint64_t due, uint64_t now, uint64_t pause)
{
	/* Counting from when it was due keeps the rate, but a long delay is not made up for. */
	uint64_t from = now - due < pace->interval ? due : now;
	uint64_t gap = MIN(now - pace->polled_at, 2 * pace_usual_weight(pace));

	pace->typical_gap = (7 * pace->typical_gap + gap) / 8;
	pace->polled_at = now;
	pace->planned_gap = choose_gap(pace, from, now, pause);
	return from + pace->planned_gap;
}
