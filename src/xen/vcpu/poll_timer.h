/* When to sample a guest next, so that the pauses stay within their share of its time. */
#pragma once

#include <xprof/xen/xen.h>

#define PAUSE_BUDGET_PERCENT 2

struct poll_timer {
	uint64_t interval; /* the shortest for a vCPU, on average */
	uint32_t turns;	   /* the polls that it takes to come round to a vCPU again */
	bool adapts;
	uint64_t for_host, for_idleness,
		for_neighbours; /* if it adapts: other reasons for longer gaps */
	uint64_t typical_pause;
	uint64_t polled_at, last_pause, planned_gap;
	uint64_t typical_gap; /* as the polls really come, which on a busy dom0 is late */
	uint64_t typical_run; /* the part of that in which the guest is not paused */
	uint64_t earliest;    /* the pauses so far are within the budget from this time on */
	uint64_t random;
};

/* A frequency of 0 adapts to the pauses. */
void poll_timer_init(struct poll_timer *timer, uint64_t frequency, uint64_t now, uint64_t seed);

/* The average gap between polls, and what it would be but for the host's budget. */
uint64_t poll_timer_interval(const struct poll_timer *timer);
uint64_t poll_timer_own_interval(const struct poll_timer *timer);

/* Given a poll that was due at due, began at now and paused the guest for pause: the next one. */
uint64_t poll_timer_next(struct poll_timer *timer, uint64_t due, uint64_t now, uint64_t pause);

/*
 * How much of the time that a vCPU has run unsampled its next sample stands for. After a late poll
 * the following samples share the excess, or one instruction would get it all.
 */
uint64_t poll_timer_weight(const struct poll_timer *timer, uint64_t unsampled);

/* The most that one sample stands for without sharing. */
uint64_t poll_timer_usual_weight(const struct poll_timer *timer);

/* Whether one more pause, now, is within the budget. */
bool poll_timer_can_afford(const struct poll_timer *timer, uint64_t now);

/* Why time that a vCPU has run may not have met a poll. */
enum unsampled_reason poll_timer_shortfall(const struct poll_timer *timer);
