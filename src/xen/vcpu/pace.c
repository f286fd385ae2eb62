#include "pace.h"

/* Time that must pass for each unit of pause: the bound, with a margin, and the aim within it. */
#define BOUND_RATIO (100 / PAUSE_BUDGET_PERCENT + 5)
#define AIM_RATIO (BOUND_RATIO + 4)
/* How much unused budget may be saved up. */
#define MAX_SAVED NS_PER_S
#define OUTLIER (2 * NS_PER_MS)
#define CATCH_UP_SAMPLES 8

void pace_init(struct pace *pace, uint64_t frequency, uint64_t now, uint64_t seed)
{
	*pace = (struct pace){
		.interval = NS_PER_S / (frequency ? frequency : PACED_FREQUENCY),
		.adapts = !frequency,
		.earliest = now,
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

uint64_t pace_weight(const struct pace *pace, uint64_t owed)
{
	uint64_t ordinary = MIN(owed, 3 * usual_interval(pace));

	return ordinary + (owed - ordinary) / CATCH_UP_SAMPLES;
}

uint64_t pace_next(struct pace *pace, uint64_t due, uint64_t now, uint64_t pause)
{
	/* Counting from when it was due keeps the rate, but a long delay is not made up for. */
	uint64_t from = now - due < pace->interval ? due : now;

	if (!pace->adapts)
		return from + jitter(pace, pace->interval);

	/* A slow average that discounts outliers keeps the gaps, and so the weights, even. */
	if (pause)
		pace->typical_pause =
			(7 * pace->typical_pause + MIN(pause, 4 * pace->typical_pause + OUTLIER)) /
			8;
	pace->earliest = MAX(pace->earliest, now - MIN(now, MAX_SAVED)) + pause * BOUND_RATIO;

	uint64_t interval = usual_interval(pace);
	/* The pause to come is paid for before it is taken, since the recording may end with it. */
	uint64_t affordable = pace->earliest + pace->typical_pause * BOUND_RATIO;

	/* One long pause is repaid over several gaps: a single long gap would overweight one
	 * sample. */
	if (affordable > from + interval)
		interval = MIN(affordable - from, MAX(4 * interval, (affordable - from) / 4));
	return from + jitter(pace, interval);
}
