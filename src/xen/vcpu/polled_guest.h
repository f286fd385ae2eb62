/* One guest of the vcpu source: when it is polled, what a poll does, and what it costs. */
#pragma once

#include "activity.h"
#include "capture.h"
#include "clocks.h"
#include "poll_timer.h"

/* What the polls of all guests share. */
struct poller {
	struct xen *xen;
	uint32_t source; /* its id in the feed; 0 if guests are only timed */
	uint64_t frequency;
	bool adapts; /* the frequency is only the highest */
	uint64_t times_interval;
	bool told_of_rate;
	struct xen_batch batch;
	struct capture_buffers buffers;
	VEC(struct sample_request) requests; /* with room for the largest guest */
};

struct polled_guest {
	const struct guest *guest;
	struct capture *capture; /* NULL if the guest is only timed */
	struct guest_clocks clocks;
	struct activity activity;
	struct poll_timer timer;
	uint64_t due; /* UINT64_MAX: an idle guest waits until a list finds it at work */
	uint32_t turn;
	bool is_idle;
	bool is_boosted; /* by its scheduler, whenever a read has stopped it */
	bool has_woken;	 /* from idleness, since the last poll */
	uint64_t polled_at, sampled_at;
	uint64_t cost; /* of a poll, typically */
	uint64_t last_cost;

	uint64_t started_at, samples, paused;
	uint64_t busy_polls, spent_on_them;
	double polls; /* of each vCPU, and the lists that stood for them */
	bool was_paused;
};

/* False if memory ran out. It needs a deinit either way. */
MUST_CHECK bool polled_guest_init(struct polled_guest *polled, struct poller *poller,
				  const struct guest *guest, bool is_newborn);
void polled_guest_deinit(struct polled_guest *polled);

/* Learns of its load from a list of domains, and gives its claim on the host's budget. */
struct budget_claim polled_guest_weigh(struct polled_guest *polled, const struct poller *poller,
				       const struct domain_info *listed, uint64_t now);

/* Takes what host_budget_divide has found. */
void polled_guest_set_share(struct polled_guest *polled, double share_per_cpu, uint64_t now);

/* Lets a list stand for a poll of an idle guest, or makes one due. */
void polled_guest_see_idle(struct polled_guest *polled, struct poller *poller,
			   const struct domain_info *listed, uint64_t now);

/* Whether it is due, or so nearly that it should share this wake-up. */
bool polled_guest_is_due(const struct polled_guest *polled, uint64_t now);

/* Polls it, and charges the budget from now on. Returns the time. */
uint64_t polled_guest_poll(struct polled_guest *polled, struct poller *poller, uint64_t now);

/* The last poll, and the account of all. */
void polled_guest_settle(struct polled_guest *polled, struct poller *poller);
