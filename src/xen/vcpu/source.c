/* The vcpu source: polls the registers of each guest's busy vCPUs, on any Xen. */
#include <inttypes.h>
#include <string.h>

#include <xprof/base/map.h>

#include "capture.h"
#include "poll_timer.h"

#define TIMING_FREQUENCY 49
#define HOUSEKEEPING_INTERVAL NS_PER_S
/* A poll this late, as after Ctrl-Z, stands for no more than a timely one would. */
#define MAX_LATENESS (500 * NS_PER_MS)

struct watched_vcpu {
	uint64_t cpu_time;  /* Xen's count at the last poll */
	uint64_t unsampled; /* time that it ran, for which no sample stands yet */
	bool busy;	    /* at this poll */
	bool online;
	bool stepped_back;
	uint64_t elapsed, running, seen_blocked, seen_waiting; /* since its times were last sent */
};

struct watched_guest {
	const struct guest *guest;
	struct capture *capture;	     /* NULL if the guest is only timed */
	VEC(struct sample_request) requests; /* with room for every vCPU */
	VEC(struct watched_vcpu) vcpus;
	struct poll_timer timer;
	uint64_t due, polled_at;
	uint64_t cpu_time;
	bool asleep; /* from the poll before last to the last */
	uint64_t started_at, polls, samples, paused;
};

struct vcpu_source {
	struct source source;
	struct xen *xen;
	bool takes_samples;
	uint32_t id;
	VEC(struct watched_guest) guests;
	uint64_t next_housekeeping;
	struct poll_timer idle_timer;
	uint64_t next_idle_poll;
};

static struct vcpu_source *vcpu_of(struct source *source)
{
	return CONTAINER_OF(source, struct vcpu_source, source);
}

/*
 * Reads the vCPUs' clocks and states, which pauses nothing. Returns whether any is worth a
 * sample.
 */
static bool read_clocks(struct vcpu_source *source, struct watched_guest *watched,
			const struct domain_info *domain, uint64_t now)
{
	const struct xen_handles *handles = &source->xen->handles;
	bool stopped = domain->flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown);
	bool asleep = domain->cpu_time == watched->cpu_time &&
		      (stopped || (domain->flags & XEN_DOMINF_blocked));
	uint64_t elapsed = now - watched->polled_at;
	bool any_busy = false;

	watched->asleep = asleep;
	watched->cpu_time = domain->cpu_time;
	watched->polled_at = now;
	for (uint32_t index = 0; index < watched->vcpus.len; index++) {
		struct watched_vcpu *vcpu = &watched->vcpus.data[index];
		struct xen_domctl_getvcpuinfo info;

		if (asleep || !vcpu_info(handles, domain->domain, index, &info))
			info = (struct xen_domctl_getvcpuinfo){ .online = vcpu->online,
								.blocked = true,
								.cpu_time = vcpu->cpu_time };
		vcpu->stepped_back |= info.cpu_time + MAX_CLOCK_SKEW < vcpu->cpu_time;

		uint64_t ran = info.cpu_time > vcpu->cpu_time ? info.cpu_time - vcpu->cpu_time : 0;
		bool runnable = info.online && !info.blocked && !stopped;

		vcpu->cpu_time += ran;
		vcpu->running += ran;
		vcpu->unsampled += ran;
		vcpu->online = info.online;
		if (info.online || ran) {
			vcpu->elapsed += elapsed;
			vcpu->seen_blocked += runnable ? 0 : elapsed;
		}
		vcpu->seen_waiting += runnable && !info.running ? elapsed : 0;

		/* A blocked vCPU shows only its idle loop: its time waits for a poll that finds it
		 * at work. */
		vcpu->busy = runnable && vcpu->unsampled;
		any_busy |= vcpu->busy;
	}
	return any_busy;
}

/* Returns the longest that a vCPU stood still. */
static uint64_t sample_busy_vcpus(struct vcpu_source *source, struct watched_guest *watched)
{
	watched->requests.len = 0;
	for (uint32_t index = 0; index < watched->vcpus.len; index++) {
		const struct watched_vcpu *vcpu = &watched->vcpus.data[index];

		if (vcpu->busy)
			watched->requests.data[watched->requests.len++] = (struct sample_request){
				index, poll_timer_weight(&watched->timer, vcpu->unsampled), false
			};
	}

	uint64_t pause = capture_take(watched->capture, source->id, watched->polled_at,
				      watched->requests.data, watched->requests.len);

	vec_each(request, &watched->requests) {
		if (request->taken)
			watched->vcpus.data[request->vcpu].unsampled -= request->weight;
		watched->samples += request->taken;
	}
	return pause;
}

static void write_off(struct vcpu_source *source, const struct watched_guest *watched,
		      struct watched_vcpu *vcpu, uint64_t kept, enum unsampled_reason reason)
{
	kept = MIN(kept, vcpu->unsampled);
	if (watched->capture)
		feed_add_loss(source->xen->feed, (struct loss){ .source = source->id,
								.domain = watched->guest->id,
								.kind = LOSS_UNSAMPLED,
								.ns = vcpu->unsampled - kept,
								.reason = reason });
	vcpu->unsampled = kept;
}

static void write_off_all(struct vcpu_source *source, struct watched_guest *watched,
			  enum unsampled_reason reason)
{
	vec_each(vcpu, &watched->vcpus)
		write_off(source, watched, vcpu, 0, reason);
}

/* Code that runs now says nothing of what ran before the last housekeeping. */
static void write_off_old(struct vcpu_source *source, struct watched_guest *watched)
{
	vec_each(vcpu, &watched->vcpus)
		write_off(source, watched, vcpu,
			  MAX(vcpu->running, poll_timer_usual_weight(&watched->timer)),
			  poll_timer_shortfall(&watched->timer));
}

/* A vCPU that the sampler itself displaced seems as if it waited, so both readings bound that. */
static void send_times(struct vcpu_source *source, struct watched_guest *watched)
{
	for (uint32_t index = 0; index < watched->vcpus.len; index++) {
		struct watched_vcpu *vcpu = &watched->vcpus.data[index];
		uint64_t elapsed = vcpu->elapsed;
		uint64_t off = elapsed - MIN(elapsed, vcpu->running);
		uint64_t waiting = MIN(vcpu->seen_waiting, off - MIN(off, vcpu->seen_blocked));
		struct vcpu_time_message message = {
			{ MESSAGE_VCPU_TIME, 0, watched->polled_at },
			{ .time = watched->polled_at,
			  .domain = watched->guest->id,
			  .vcpu = index,
			  .running_ns = vcpu->running,
			  .waiting_ns = vcpu->seen_blocked ? waiting : off,
			  .blocked_ns = vcpu->seen_blocked ? off - waiting : 0,
			  .clock_stepped_back = vcpu->stepped_back },
		};

		if (elapsed && !source->xen->times_are_traced &&
		    !feed_try(source->xen->feed, &message, sizeof(message), NULL))
			continue; /* It goes with the next. */
		vcpu->elapsed = vcpu->running = vcpu->seen_blocked = vcpu->seen_waiting = 0;
		vcpu->stepped_back = false;
	}
}

static void poll_guest(struct vcpu_source *source, struct watched_guest *watched,
		       const struct domain_info *info)
{
	uint64_t now = monotonic_ns();
	uint64_t pause = 0;

	if (!info) {
		/* The watch decides whether it has gone. */
		watched->due = now + HOUSEKEEPING_INTERVAL;
		return;
	}

	bool busy = read_clocks(source, watched, info, now);

	if (now - watched->due > MAX_LATENESS)
		vec_each(vcpu, &watched->vcpus)
			write_off(source, watched, vcpu, poll_timer_usual_weight(&watched->timer),
				  UNSAMPLED_SLOW_POLLS);
	if (busy && watched->capture)
		pause = sample_busy_vcpus(source, watched);
	watched->polls++;
	watched->paused += pause;

	/* A pause that long means that xprof was stopped, which says nothing of the next one. */
	watched->due = poll_timer_next(&watched->timer, watched->due, now,
				       pause > MAX_LATENESS ? 0 : pause);
}

/* Sleeping guests share a timer and a hypercall, so that the cost follows the busy ones. */
static void poll_idle_guests(struct vcpu_source *source)
{
	struct domain_batch batch;
	uint64_t now = monotonic_ns();

	batch.count = 0;
	vec_each(watched, &source->guests) {
		if (!watched->asleep || watched->due > now + 2 * watched->timer.interval)
			continue;
		watched->due = MAX(source->next_idle_poll, watched->polled_at);
		poll_guest(source, watched,
			   domain_batch_find(&batch, &source->xen->handles, &watched->guest->key));
	}
	source->next_idle_poll =
		poll_timer_next(&source->idle_timer, source->next_idle_poll, now, 0);
}

static void poll_busy_guest(struct vcpu_source *source, struct watched_guest *watched)
{
	struct domain_info info;
	bool lives = domain_key_info(&source->xen->handles, &watched->guest->key, &info);

	poll_guest(source, watched, lives ? &info : NULL);
}

static struct error *poll_guests(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);

	if (source->xen->options->guest_memory || monotonic_ns() >= source->next_housekeeping)
		TRY(guard_check(&source->xen->guard));
	if (monotonic_ns() >= source->next_housekeeping) {
		source->next_housekeeping = monotonic_ns() + HOUSEKEEPING_INTERVAL;
		vec_each(watched, &source->guests) {
			write_off_old(source, watched);
			send_times(source, watched);
			if (watched->capture)
				capture_refresh(watched->capture);
		}
	}
	if (monotonic_ns() >= source->next_idle_poll)
		poll_idle_guests(source);
	base->due = source->next_housekeeping;
	vec_each(watched, &source->guests) {
		if (!watched->asleep && watched->due <= monotonic_ns())
			poll_busy_guest(source, watched);
		base->due = MIN(base->due, watched->asleep ? source->next_idle_poll : watched->due);
	}
	return NULL;
}

static void watched_guest_deinit(struct watched_guest *watched)
{
	capture_destroy(watched->capture);
	vec_deinit(&watched->requests);
	vec_deinit(&watched->vcpus);
}

static void init_timer(const struct vcpu_source *source, struct poll_timer *timer, uint64_t now)
{
	const struct xen_options *options = source->xen->options;

	poll_timer_init(timer, source->takes_samples ? options->guest_frequency : TIMING_FREQUENCY,
			now, hash_u64(now));
	timer->adapts |= options->keeps_budget;
}

static void set_clocks(struct vcpu_source *source, struct watched_guest *watched, bool is_newborn)
{
	const struct xen *xen = source->xen;
	uint64_t now = monotonic_ns();
	struct domain_info info;

	watched->cpu_time = UINT64_MAX;
	if (domain_key_info(&xen->handles, &watched->guest->key, &info))
		read_clocks(source, watched, &info, now);
	vec_each(vcpu, &watched->vcpus) {
		uint64_t unseen = is_newborn ? vcpu->cpu_time : 0;

		*vcpu = (struct watched_vcpu){ .cpu_time = vcpu->cpu_time,
					       .online = vcpu->online,
					       .unsampled = unseen,
					       .elapsed = unseen,
					       .running = unseen };
	}
	write_off_all(source, watched, UNSAMPLED_NOT_WATCHED);
	watched->started_at = watched->polled_at = now;
	init_timer(source, &watched->timer, now);
	watched->due = poll_timer_next(&watched->timer, now, now, 0);
}

static void arrive(struct source *base, const struct guest *guest, bool is_newborn)
{
	struct vcpu_source *source = vcpu_of(base);
	struct watched_guest watched = { .guest = guest };

	if ((source->takes_samples && !(watched.capture = capture_create(source->xen, guest))) ||
	    !vec_reserve(&watched.requests, guest->vcpus) ||
	    !vec_resize(&watched.vcpus, guest->vcpus) || !vec_push(&source->guests, watched)) {
		watched_guest_deinit(&watched);
		feed_note(source->xen->feed, NOTE(NOTE_GUEST_NOT_SAMPLED, .domid = guest->key.domid,
						  .name = guest->name, .detail = "out of memory"));
		return;
	}
	set_clocks(source, &source->guests.data[source->guests.len - 1], is_newborn);
	base->due = 0;
}

/* At a low rate, the time since the last poll is a large part of a short recording. */
static void poll_at_end(struct vcpu_source *source, struct watched_guest *watched)
{
	struct xen *xen = source->xen;
	uint64_t now = monotonic_ns();
	struct domain_info info;

	if (!domain_key_info(&xen->handles, &watched->guest->key, &info))
		return;

	AUTO_ERROR struct error *unguarded = guard_check(&xen->guard);

	if (unguarded || !poll_timer_can_afford(&watched->timer, now)) {
		read_clocks(source, watched, &info, now);
		return;
	}
	watched->due = MIN(watched->due, now);
	poll_guest(source, watched, &info);
}

static void settle(struct vcpu_source *source, struct watched_guest *watched)
{
	const struct guest *guest = watched->guest;

	poll_at_end(source, watched);
	write_off_all(source, watched, poll_timer_shortfall(&watched->timer));
	send_times(source, watched);

	double elapsed = (double)MAX(watched->polled_at - watched->started_at, 1);

	if (watched->capture)
		feed_inform(source->xen->feed,
			    "domain %u (%s): polled at %.0f Hz, %" PRIu64
			    " samples, paused for %.2f%% of its time",
			    guest->key.domid, guest->name,
			    (double)watched->polls * (double)NS_PER_S / elapsed, watched->samples,
			    100 * (double)watched->paused / elapsed);
}

static void leave(struct source *base, const struct guest *guest)
{
	struct vcpu_source *source = vcpu_of(base);

	vec_each(watched, &source->guests) {
		if (watched->guest != guest)
			continue;
		settle(source, watched);
		watched_guest_deinit(watched);
		/*
		 * In order of arrival, neighbours mostly have neighbouring ids, as a batch
		 * needs.
		 */
		memmove(watched, watched + 1,
			(size_t)(source->guests.data + --source->guests.len - watched) *
				sizeof(*watched));
		return;
	}
}

static struct error *start(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);
	struct xen *xen = source->xen;

	if (!source->takes_samples && xen->times_are_traced)
		return NULL;
	if (source->takes_samples)
		source->id = feed_add_source(
			xen->feed, &(struct source_def){
					   .name = "vcpu",
					   .event = "cpu-clock",
					   .unit = TIME_UNIT,
					   .flags = SOURCE_SEES_GUESTS |
						    (xen->options->stacks ? SOURCE_HAS_STACKS : 0),
				   });
	init_timer(source, &source->idle_timer, monotonic_ns());
	vec_each(guest, &xen->guests)
		arrive(base, *guest, false);
	TRY_ALLOC(vec_push(&xen->listeners, (struct guest_listener){ base, arrive, leave }));
	return NULL;
}

static struct error *stop(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);

	vec_each(watched, &source->guests)
		settle(source, watched);
	return NULL;
}

static void destroy(struct source *base)
{
	struct vcpu_source *source = vcpu_of(base);

	vec_each(watched, &source->guests)
		watched_guest_deinit(watched);
	vec_deinit(&source->guests);
	free(source);
}

struct error *vcpu_source_create(struct xen *xen, bool takes_samples, struct source **out)
{
	static const struct source_ops ops = { start, poll_guests, stop, destroy };
	struct vcpu_source *source = malloc(sizeof(*source));

	TRY_ALLOC(source);
	*source = (struct vcpu_source){ .source = { &ops, .fd = -1 },
					.xen = xen,
					.takes_samples = takes_samples };
	*out = &source->source;
	return NULL;
}
