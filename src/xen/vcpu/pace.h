/* When to sample a guest next, so that the pauses stay within their share of its time. */
#pragma once

#include <xprof/stream/reasons.h>

#define PACED_FREQUENCY 199
#define PAUSE_BUDGET_PERCENT 2

struct pace {
	uint64_t interval; /* the shortest, on average */
	bool adapts;
	uint64_t typical_pause;
	uint64_t polled_at, planned_gap;
	uint64_t typical_gap; /* as the polls really come, which on a busy dom0 is late */
	uint64_t earliest;    /* the pauses so far are within the budget from this time on */
	uint64_t random;
};

/* A frequency of 0 adapts to the pauses. */
void pace_init(struct pace *pace, uint64_t frequency, uint64_t now, uint64_t seed);

/* Given a look that was due at due, began at now and paused the guest for pause: the next one. */
uint64_t pace_next(struct pace *pace, uint64_t due, uint64_t now, uint64_t pause);

/*
 * How much of the time that a vCPU has run unsampled its next sample stands for. After a late look
 * the following samples share the excess, or one instruction would get it all.
 */
uint64_t pace_weight(const struct pace *pace, uint64_t owed);

/* The most that one sample stands for without sharing. */
uint64_t pace_usual_weight(const struct pace *pace);

/* Whether one more pause, now, is within the budget. */
bool pace_can_afford(const struct pace *pace, uint64_t now);

/* Why time that a vCPU has run may not have met a poll. */
enum unsampled_reason pace_shortfall(const struct pace *pace);
