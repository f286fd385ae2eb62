/* The vcpu source: polls the registers of guests' busy vCPUs, within one budget for the host. */
#include <string.h>

#include "polled_guest.h"

#define TIMING_FREQUENCY 49
#define REFRESH_INTERVAL NS_PER_S
/* Then the other sources get their turn, and other programs Xen's lock. */
#define MAX_ROUND (4 * NS_PER_MS)
/* Times of vCPUs are sent once a second, or as much more seldom as keeps them to this rate. */
#define TIMES_PER_S 1000

struct vcpu_source {
	struct source source;
	bool takes_samples;
	struct poller poller;
	VEC(struct polled_guest) guests;
	VEC(struct budget_claim) claims; /* with room for every guest */
	size_t next;			 /* the guest that a round begins with */
	uint64_t vcpus;
	uint64_t shared_at, refreshed_at;
};

static struct vcpu_source *vcpu_of(struct source *source)
{
	return CONTAINER_OF(source, struct vcpu_source, source);
}

static bool must_wait(const struct vcpu_source *source, uint64_t now)
{
	return source->poller.adapts && host_budget_next_poll(&source->poller.xen->budget) > now;
}

/* A round that is cut short goes on from there, so that no guest is always last. */
static struct error *poll_guests(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);
	struct xen *xen = source->poller.xen;
	const uint64_t began = monotonic_ns();
	uint64_t now = began;

	TRY(guard_check(&xen->guard));
	base->due = UINT64_MAX;
	for (size_t left = source->guests.len; left; left--, source->next++) {
		source->next %= source->guests.len;

		struct polled_guest *polled = &source->guests.data[source->next];

		if (polled_guest_is_due(polled, now)) {
			if (must_wait(source, now) || now - began > MAX_ROUND) {
				base->due = must_wait(source, now)
						    ? host_budget_next_poll(&xen->budget)
						    : now;
				break;
			}
			now = polled_guest_poll(polled, &source->poller, now);
		}
		base->due = MIN(base->due, polled->due);
	}
	watch_share_wake_up(&xen->watch, host_budget_charge_poll(&xen->budget, now));
	return NULL;
}

static void share_budget(struct vcpu_source *source, uint64_t now)
{
	struct xen *xen = source->poller.xen;

	source->shared_at = now;
	source->claims.len = 0;
	vec_each(polled, &source->guests) {
		const struct domain_info *listed = watch_find(&xen->watch, polled->guest);

		if (listed)
			source->claims.data[source->claims.len++] =
				polled_guest_weigh(polled, &source->poller, listed, now);
	}
	if (!source->poller.adapts)
		return;

	const double share =
		host_budget_divide(&xen->budget, source->claims.data, source->claims.len);

	vec_each(polled, &source->guests)
		polled_guest_set_share(polled, share, now);
}

static void refresh_pages(struct vcpu_source *source, uint64_t now)
{
	source->refreshed_at = now;
	vec_each(polled, &source->guests)
		if (polled->capture)
			capture_refresh(polled->capture);
}

/* Idle guests have no timers: the list of domains shows when one is worth a poll. */
static struct error *read_list(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);
	struct poller *poller = &source->poller;
	struct watch *watch = &poller->xen->watch;
	const uint64_t began = monotonic_ns(), now = watch->listed_at;

	if (now >= source->shared_at + LEAST_UPDATE_GAP)
		share_budget(source, now);
	if (now >= source->refreshed_at + REFRESH_INTERVAL)
		refresh_pages(source, now);
	watch->wanted_interval = UINT64_MAX;
	vec_each(polled, &source->guests) {
		const struct domain_info *listed = watch_find(watch, polled->guest);

		if (!activity_is_alert(&polled->activity))
			watch->wanted_interval = MIN(watch->wanted_interval, LIST_INTERVAL);
		if (!polled->is_idle || !listed)
			continue;
		watch->wanted_interval =
			MIN(watch->wanted_interval,
			    poller->adapts ? IDLE_INTERVAL : polled->timer.interval);
		polled_guest_see_idle(polled, poller, listed, now);
	}
	watch_charge(poller->xen, began);
	return poll_guests(base);
}

static void count_vcpus(struct vcpu_source *source, int64_t change)
{
	source->vcpus += (uint64_t)change;
	source->poller.times_interval = MAX(NS_PER_S, source->vcpus * NS_PER_S / TIMES_PER_S);
}

static void arrive(struct source *base, const struct guest *guest, bool is_newborn)
{
	struct vcpu_source *source = vcpu_of(base);
	struct polled_guest polled;

	if (!polled_guest_init(&polled, &source->poller, guest, is_newborn) ||
	    !vec_reserve(&source->claims, source->guests.len + 1) ||
	    !vec_push(&source->guests, polled)) {
		polled_guest_deinit(&polled);
		feed_note(source->poller.xen->feed,
			  NOTE(NOTE_GUEST_NOT_SAMPLED, .domid = guest->key.domid,
			       .name = guest->name, .detail = "out of memory"));
		return;
	}
	count_vcpus(source, guest->vcpus);
	base->due = 0;
}

static void leave(struct source *base, const struct guest *guest)
{
	struct vcpu_source *source = vcpu_of(base);

	vec_each(polled, &source->guests) {
		if (polled->guest != guest)
			continue;
		polled_guest_settle(polled, &source->poller);
		polled_guest_deinit(polled);
		count_vcpus(source, -(int64_t)guest->vcpus);
		memmove(polled, polled + 1,
			(size_t)(source->guests.data + --source->guests.len - polled) *
				sizeof(*polled));
		return;
	}
}

static struct error *start(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);
	struct xen *xen = source->poller.xen;

	if (!source->takes_samples && xen->times_are_traced)
		return NULL;
	if (source->takes_samples)
		source->poller.source = feed_add_source(
			xen->feed, &(struct source_def){
					   .name = "vcpu",
					   .event = "cpu-clock",
					   .unit = TIME_UNIT,
					   .flags = SOURCE_SEES_GUESTS |
						    (xen->options->stacks ? SOURCE_HAS_STACKS : 0),
				   });
	TRY(clocks_batch_init(&source->poller.batch, &xen->handles));
	host_budget_init(&xen->budget, xen->feed, source->poller.adapts);
	vec_each(guest, &xen->guests)
		arrive(base, *guest, false);
	TRY_ALLOC(vec_push(&xen->listeners, (struct guest_listener){ base, arrive, leave }));
	xen->watch.reader = base;
	xen->watch.read_list = read_list;
	return NULL;
}

static struct error *stop(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);

	vec_each(polled, &source->guests)
		polled_guest_settle(polled, &source->poller);
	return NULL;
}

static void destroy(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);

	vec_each(polled, &source->guests)
		polled_guest_deinit(polled);
	vec_deinit(&source->guests);
	vec_deinit(&source->claims);
	vec_deinit(&source->poller.requests);
	xen_batch_deinit(&source->poller.batch);
	register_reader_deinit(&source->poller.buffers.reader);
	buffer_deinit(&source->poller.buffers.samples);
	free(source);
}

struct error *vcpu_source_create(struct xen *xen, bool takes_samples, struct source **out)
{
	static const struct source_ops ops = { start, poll_guests, stop, destroy };
	const struct xen_options *options = xen->options;
	struct vcpu_source *source = malloc(sizeof(*source));

	TRY_ALLOC(source);
	*source = (struct vcpu_source){
		.source = { &ops, .fd = -1 },
		.takes_samples = takes_samples,
		.poller = { .xen = xen,
			    .frequency =
				    takes_samples ? options->guest_frequency : TIMING_FREQUENCY,
			    .adapts = !takes_samples || !options->guest_frequency ||
				      options->keeps_budget,
			    .buffers.reader = register_reader_on(&xen->handles) },
	};
	*out = &source->source;
	return NULL;
}
