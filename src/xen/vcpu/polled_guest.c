/* Polls one guest: reads its vCPUs' clocks, samples the busy ones, and plans the next poll. */
#include "polled_guest.h"

#include <inttypes.h>

#include "scheduler.h"

/* A poll this late, as after Ctrl-Z, stands for no more than a timely one would. */
#define MAX_LATENESS (500 * NS_PER_MS)
/* However little it runs and however many others there are, its times are read this often. */
#define MAX_INTERVAL (10 * NS_PER_S)
/* A given rate is judged after this long, or at the end if it had this many polls to show. */
#define RATE_TRIAL_NS (10 * NS_PER_S)
#define RATE_TRIAL_POLLS 50
#define RATE_KEPT 0.9
/*
 * credit gives a vCPU that wakes the CPU at once, for a new slice of 30 ms. So where it has a
 * rival, each read wins it half a slice on average. This gap, times the share that it waits, keeps
 * the rival's loss under 2% of the CPU.
 */
#define BOOST_INTERVAL NS_PER_S

static void write_off(const struct polled_guest *polled, const struct poller *poller,
		      struct vcpu_clock *vcpu, uint64_t kept, enum unsampled_reason reason)
{
	kept = MIN(kept, vcpu->unsampled);
	if (polled->capture)
		feed_add_loss(poller->xen->feed, (struct loss){ .source = poller->source,
								.domain = polled->guest->id,
								.kind = LOSS_UNSAMPLED,
								.ns = vcpu->unsampled - kept,
								.reason = reason });
	vcpu->unsampled = kept;
}

static void write_off_all(struct polled_guest *polled, const struct poller *poller, uint64_t kept,
			  enum unsampled_reason reason)
{
	vec_each(vcpu, &polled->clocks.vcpus)
		write_off(polled, poller, vcpu, kept, reason);
}

static enum unsampled_reason shortfall(const struct polled_guest *polled)
{
	return polled->is_idle ? UNSAMPLED_BURSTS : poll_timer_shortfall(&polled->timer);
}

/* Those of a domain that must be paused are taken a few at a time, so that each pause is short. */
static uint32_t count_turns(const struct polled_guest *polled)
{
	if (!polled->capture || !capture_pauses(polled->capture))
		return 1;
	return MAX((polled->clocks.busy + VCPUS_PER_READ - 1) / VCPUS_PER_READ, 1);
}

static bool is_under_credit(const struct polled_guest *polled, const struct poller *poller)
{
	struct cpu_pool pool;

	return cpu_pool_read(&poller->xen->handles, polled->clocks.cpupool, &pool) &&
	       pool.scheduler == XEN_SCHEDULER_CREDIT;
}

bool polled_guest_init(struct polled_guest *polled, struct poller *poller,
		       const struct guest *guest, bool is_newborn)
{
	*polled = (struct polled_guest){ .guest = guest };
	if (poller->source && !(polled->capture = capture_create(poller->xen, guest, poller->source,
								 &poller->buffers)))
		return false;

	const uint64_t began = monotonic_ns();

	if (!vec_reserve(&poller->requests, guest->vcpus) ||
	    !guest_clocks_init(&polled->clocks, poller->xen, guest, &poller->batch, is_newborn))
		return false;

	const uint64_t now = polled->clocks.seen_at;

	write_off_all(polled, poller, 0, UNSAMPLED_NOT_WATCHED);
	activity_init(&polled->activity, polled->clocks.cpu_time, polled->clocks.busy, now);
	poll_timer_init(&polled->timer, poller->frequency, now, hash_u64(now));
	polled->timer.adapts = poller->adapts;
	polled->cost = now - began;
	polled->is_boosted = polled->capture && poller->adapts && is_under_credit(polled, poller);
	polled->started_at = polled->polled_at = now;
	polled->due = poll_timer_next(&polled->timer, now, now, 0);
	return true;
}

void polled_guest_deinit(struct polled_guest *polled)
{
	capture_destroy(polled->capture);
	guest_clocks_deinit(&polled->clocks);
}

static double rate_of(const struct polled_guest *polled)
{
	return polled->polls * (double)NS_PER_S /
	       (double)MAX(polled->clocks.seen_at - polled->started_at, 1);
}

static void check_rate(const struct polled_guest *polled, struct poller *poller)
{
	const uint64_t elapsed = polled->clocks.seen_at - polled->started_at;

	if (poller->adapts || poller->told_of_rate || !polled->capture ||
	    elapsed < RATE_TRIAL_POLLS * polled->timer.interval ||
	    rate_of(polled) >= RATE_KEPT * (double)poller->frequency)
		return;
	poller->told_of_rate = true;
	feed_note(poller->xen->feed,
		  NOTE(NOTE_GUEST_RATE_NOT_KEPT, .domid = polled->guest->key.domid,
		       .name = polled->guest->name, .number = (uint64_t)(rate_of(polled) + 0.5)));
}

static bool owes_times(const struct polled_guest *polled, const struct poller *poller, uint64_t now)
{
	return now >= polled->clocks.sent_at + poller->times_interval;
}

/* Code that runs now says nothing of what ran before the times were last sent. */
static void close_interval(struct polled_guest *polled, struct poller *poller)
{
	const uint64_t usual = poll_timer_usual_weight(&polled->timer);

	vec_each(vcpu, &polled->clocks.vcpus)
		write_off(polled, poller, vcpu, MAX(vcpu->running, usual), shortfall(polled));
	guest_clocks_send_times(&polled->clocks);
	if (polled->clocks.seen_at - polled->started_at >= RATE_TRIAL_NS)
		check_rate(polled, poller);
}

/* A list has stood for each poll that was left out. */
static void make_due(struct polled_guest *polled, const struct poller *poller, uint64_t now)
{
	const struct watch *watch = &poller->xen->watch;

	polled->timer.polled_at = MAX(polled->polled_at, watch->listed_before);
	polled->due = MIN(now, polled->timer.polled_at + 2 * watch->timer.interval);
	polled->timer.planned_gap = polled->due - MIN(polled->due, polled->timer.polled_at);
}

struct budget_claim polled_guest_weigh(struct polled_guest *polled, const struct poller *poller,
				       const struct domain_info *listed, uint64_t now)
{
	activity_update(&polled->activity, listed->cpu_time, now);

	const uint64_t interval = activity_interval(&polled->activity);
	const double load = activity_load(&polled->activity);
	const bool is_idle = interval == IDLE_INTERVAL;

	if (polled->is_idle && !is_idle) {
		polled->has_woken = poller->adapts && activity_is_alert(&polled->activity);
		make_due(polled, poller, now);
	} else if (is_idle && !polled->is_idle) {
		polled->due = UINT64_MAX;
	}
	polled->is_idle = is_idle;
	polled->timer.for_idleness = poller->adapts ? interval : 0;

	/* An idle guest is polled for its times, and when a list finds it at work. */
	const double polls_per_ns =
		is_idle ? 1 / (double)poller->times_interval + load / IDLE_INTERVAL
			: 1 / (double)poll_timer_own_interval(&polled->timer);

	return (struct budget_claim){ load, load > 0 ? (double)polled->cost * polls_per_ns : 0 };
}

void polled_guest_set_share(struct polled_guest *polled, double share_per_cpu, uint64_t now)
{
	const double share = share_per_cpu * activity_load(&polled->activity);
	struct poll_timer *timer = &polled->timer;

	if (share_per_cpu <= 0)
		timer->for_host = 0;
	else if (share * MAX_INTERVAL <= (double)polled->cost)
		timer->for_host = MAX_INTERVAL;
	else
		timer->for_host = (uint64_t)((double)polled->cost / share);

	/* A gap that was planned for less work would miss this. */
	if (!polled->is_idle && polled->due > now + 2 * poll_timer_interval(timer) &&
	    poll_timer_can_afford(timer, now))
		polled->due = now;
}

void polled_guest_see_idle(struct polled_guest *polled, struct poller *poller,
			   const struct domain_info *listed, uint64_t now)
{
	const struct poll_timer *timer = &polled->timer;
	const uint64_t least_gap = MAX(timer->for_host, timer->interval / 2);
	const bool at_work = domain_is_at_work(listed);

	if (polled->due != UINT64_MAX)
		return;
	if (at_work && now >= polled->sampled_at + least_gap && poll_timer_can_afford(timer, now)) {
		polled->sampled_at = now;
		make_due(polled, poller, now);
		return;
	}
	if (!at_work)
		guest_clocks_see_asleep(&polled->clocks, now);
	if (owes_times(polled, poller, now) && !at_work &&
	    listed->cpu_time <= polled->clocks.cpu_time) {
		guest_clocks_sleep_on(&polled->clocks);
		close_interval(polled, poller);
	} else if (owes_times(polled, poller, now) && now >= polled->polled_at + least_gap &&
		   poll_timer_can_afford(timer, now)) {
		make_due(polled, poller, now);
		return;
	}
	polled->polls +=
		MIN(1, (double)poller->xen->watch.timer.interval / (double)timer->interval);
}

bool polled_guest_is_due(const struct polled_guest *polled, uint64_t now)
{
	const struct poll_timer *timer = &polled->timer;

	/* While the host's budget binds, each wake-up that is saved pays for another poll. */
	return polled->due <= now + timer->planned_gap / (timer->for_host ? 2 : 4);
}

/* Returns the longest that a vCPU stood still. */
static uint64_t sample(struct polled_guest *polled, struct poller *poller, struct vcpu_turn turn)
{
	struct sample_request *requests = poller->requests.data;
	size_t count = 0;

	for (uint32_t index = turn.first; index < polled->clocks.vcpus.len; index += turn.step) {
		const struct vcpu_clock *vcpu = &polled->clocks.vcpus.data[index];

		if (vcpu->busy)
			requests[count++] = (struct sample_request){
				.vcpu = index,
				.cpu = vcpu->cpu,
				.weight = poll_timer_weight(&polled->timer, vcpu->unsampled),
			};
	}
	if (!count || !polled->capture)
		return 0;
	/* Each call in a pause takes Xen's lock anew, so the guest would wait as long for each. */
	if (poller->adapts && polled->clocks.met_lock && capture_pauses(polled->capture))
		return 0;

	const uint64_t pause =
		capture_take(polled->capture, polled->clocks.seen_at, requests, count);

	for (const struct sample_request *request = requests; request < requests + count;
	     request++) {
		if (request->taken)
			polled->clocks.vcpus.data[request->vcpu].unsampled -= request->weight;
		polled->samples += request->taken;
	}
	polled->was_paused |= capture_pauses(polled->capture);
	return pause;
}

/* What ran while it was idle, and a burst that is over, are not the work of the code found next. */
static void write_off_before_burst(struct polled_guest *polled, const struct poller *poller)
{
	vec_each(vcpu, &polled->clocks.vcpus)
		write_off(polled, poller, vcpu, vcpu->busy ? polled->activity.ran + BURST_NS : 0,
			  UNSAMPLED_BURSTS);
}

static void plan_next(struct polled_guest *polled, uint64_t pause)
{
	struct poll_timer *timer = &polled->timer;
	const uint64_t for_idleness = timer->for_idleness;

	/* Unless the domain was paused, it did not wait while this thread was held up. */
	if (pause && !capture_pauses(polled->capture))
		pause = MIN(pause, 2 * timer->typical_pause + NS_PER_MS);
	if (polled->is_boosted)
		timer->for_neighbours = (uint64_t)(polled->clocks.waiting_share * BOOST_INTERVAL);
	if (++polled->turn >= timer->turns) {
		polled->turn = 0;
		timer->turns = count_turns(polled);
	}
	/* Work that is found may be the start of a burst, so it is followed at the full rate. */
	if (polled->clocks.busy)
		timer->for_idleness = 0;
	/* A pause that long means that xprof was stopped, which says nothing of the next one. */
	polled->due = poll_timer_next(timer, polled->due, polled->polled_at,
				      pause > MAX_LATENESS ? 0 : pause);
	timer->for_idleness = for_idleness;
	if (polled->is_idle && !polled->clocks.busy)
		polled->due = UINT64_MAX;
}

/*
 * A first poll maps pages, and any may be held up. The fewer polls such a cost allows, the longer
 * an average would keep it. So one that proves far too high is dropped, unless Xen's lock explains
 * it. So is one that is twice far too low, as the first guess is, once the budget's savings are
 * spent: from then on it would take the others' share.
 */
static void learn_cost(struct polled_guest *polled, const struct host_budget *budget, uint64_t cost)
{
	const uint64_t least = MIN(cost, polled->last_cost);

	polled->last_cost = cost;
	if (polled->cost > 3 * cost && polled->clocks.busy && budget->slowdown <= 1)
		polled->cost = 2 * cost;
	else if (least > 3 * polled->cost && host_budget_next_poll(budget) > polled->polled_at)
		polled->cost = least;
	else
		polled->cost = (7 * polled->cost + MIN(cost, 4 * polled->cost + NS_PER_US)) / 8;
}

uint64_t polled_guest_poll(struct polled_guest *polled, struct poller *poller, uint64_t now)
{
	struct host_budget *budget = &poller->xen->budget;
	const struct vcpu_turn turn = { polled->turn, polled->timer.turns };

	if (!guest_clocks_read(&polled->clocks, &poller->batch, turn)) {
		/* The watch decides whether it has gone. */
		polled->due = now + NS_PER_S;
		return host_budget_charge_poll(budget, now);
	}
	polled->polled_at = polled->clocks.seen_at;
	if (polled->polled_at > polled->due + MAX_LATENESS)
		write_off_all(polled, poller, poll_timer_usual_weight(&polled->timer),
			      poller->adapts && host_budget_next_poll(budget) + MAX_LATENESS > now
				      ? UNSAMPLED_HOST_BUDGET
				      : UNSAMPLED_SLOW_POLLS);
	if (polled->has_woken)
		write_off_before_burst(polled, poller);
	polled->has_woken = false;

	const uint64_t samples = polled->samples;
	const uint64_t pause = sample(polled, poller, turn);

	polled->polls += 1.0 / turn.step;
	polled->paused += pause;
	if (owes_times(polled, poller, polled->polled_at))
		close_interval(polled, poller);
	plan_next(polled, pause);

	const uint64_t end = host_budget_charge_poll(budget, now);

	learn_cost(polled, budget, end - now);
	if (polled->samples > samples) {
		polled->busy_polls++;
		polled->spent_on_them += (uint64_t)((double)(end - now) * budget->cpu_per_ns);
	}
	return end;
}

static void tell_of_costs(const struct polled_guest *polled, const struct xen *xen)
{
	const struct guest *guest = polled->guest;
	const double paused_percent = 100 * (double)polled->paused /
				      (double)MAX(polled->clocks.seen_at - polled->started_at, 1);
	struct poll_costs *costs = xen->options->costs;

	feed_inform(xen->feed,
		    "domain %u (%s): polled at %.0f Hz, %" PRIu64
		    " samples, paused for %.2f%% of its time%s",
		    guest->key.domid, guest->name, rate_of(polled), polled->samples, paused_percent,
		    polled->paused && !polled->was_paused ? " (one vCPU at a time)" : "");
	if (!costs)
		return;
	costs->polls += polled->busy_polls;
	costs->spent_ns += polled->spent_on_them;
	costs->paused_ns += polled->paused;
	costs->highest_paused_percent = MAX(costs->highest_paused_percent, paused_percent);
	costs->allowed_percent = PAUSE_BUDGET_PERCENT;
}

/* A guest takes its vCPUs' clocks with it, but the last list had their sum. */
static void write_off_unread(const struct polled_guest *polled, const struct poller *poller)
{
	const uint64_t listed = polled->activity.cpu_time;
	struct vcpu_clock sum = { .unsampled = listed - MIN(listed, polled->clocks.cpu_time) };

	write_off(polled, poller, &sum, 0, UNSAMPLED_NOT_WATCHED);
}

void polled_guest_settle(struct polled_guest *polled, struct poller *poller)
{
	const uint64_t now = monotonic_ns();
	AUTO_ERROR struct error *unguarded = guard_check(&poller->xen->guard);

	/* At a low rate, the time since the last poll is a large part of a short recording. */
	polled->due = MIN(polled->due, now);
	if (!unguarded && poll_timer_can_afford(&polled->timer, now))
		polled_guest_poll(polled, poller, now);
	if (!guest_clocks_read(&polled->clocks, &poller->batch, ALL_VCPUS))
		write_off_unread(polled, poller);
	write_off_all(polled, poller, 0, shortfall(polled));
	guest_clocks_send_times(&polled->clocks);
	check_rate(polled, poller);
	if (polled->capture)
		tell_of_costs(polled, poller->xen);
}
