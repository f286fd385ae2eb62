/* The xenoprof source: PMU samples that Xen takes of dom0, the guests and itself. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

#include "counters.h"
#include "offer.h"
#include "session.h"

#define DRAIN_INTERVAL (20 * NS_PER_MS)
#define CHECK_INTERVAL (250 * NS_PER_MS)
#define PROBE_TIME (300 * NS_PER_MS)
#define LONGEST_PROBED_PERIOD 30000000 /* a tenth of the probe, at 1 GHz */
/* Samples a second on one vCPU. The lowest period allowed gives 50,000 at 5 GHz. */
#define RUNAWAY_RATE 60000

struct ring_state {
	uint64_t lost;	 /* Xen's count when last read: it is never reset */
	uint64_t recent; /* NMIs since the last check */
};

struct watched_domain {
	const struct guest *guest; /* NULL for dom0 */
	bool refused;		   /* by xenoprof */
	struct xenoprof_rings rings;
	VEC(struct ring_state) states;
};

struct xenoprof_source {
	struct source source;
	struct xen *xen;
	int lock;
	bool has_session;
	VEC(struct watched_domain) domains;
	const struct event *events;
	size_t event_count;
	struct xenoprof_counter counters[XENOPROF_COUNTER_SLOTS];
	uint32_t source_ids[XENOPROF_COUNTER_SLOTS];
	bool has_fired[XENOPROF_COUNTER_SLOTS];
	uint8_t owners[XENOPROF_COUNTER_SLOTS]; /* for each of Xen's slots, an index in the above */
	bool recording;				/* until then, samples are only counted */
	bool list_is_stale;
	uint64_t samples;
	uint64_t checked_at;
};

static struct xenoprof_source *xenoprof_of(struct source *source)
{
	return CONTAINER_OF(source, struct xenoprof_source, source);
}

static struct xenoprof_buf *ring_of(const struct watched_domain *domain, size_t index)
{
	return (struct xenoprof_buf *)(domain->rings.pages + index * domain->rings.stride);
}

static uint32_t feed_domain(const struct watched_domain *domain)
{
	return domain->guest ? domain->guest->id : HOST_DOMAIN;
}

static bool is_left_out(const struct event *event, uint8_t mode)
{
	if (mode == MODE_XEN)
		return event->exclude_hypervisor;
	return mode == MODE_USER ? event->exclude_user : event->exclude_kernel;
}

static void take_entry(struct xenoprof_source *xenoprof, const struct watched_domain *domain,
		       uint32_t vcpu, struct event_log entry, uint64_t now)
{
	static const uint8_t modes[] = { MODE_USER, MODE_KERNEL, MODE_XEN };
	const size_t index = xenoprof->owners[entry.event];
	uint8_t mode = modes[MIN(entry.mode, ARRAY_LEN(modes) - 1)];
	bool stale = mode != MODE_XEN && domain->guest &&
		     xenoprof_addresses_are_stale(domain->guest->is_hvm);

	xenoprof->samples++;
	xenoprof->has_fired[index] |= xenoprof->recording;
	if (!xenoprof->recording || is_left_out(&xenoprof->events[index], mode))
		return;
	feed_sample(xenoprof->xen->feed,
		    &(struct sample_message){
			    .header.time = now,
			    .weight = xenoprof->counters[index].count,
			    .source = xenoprof->source_ids[index],
			    .domain = feed_domain(domain),
			    .pid = NO_NUMBER,
			    .tid = NO_NUMBER,
			    .cpu = NO_NUMBER,
			    .vcpu = vcpu,
			    .mode = mode,
			    .flags = stale ? SAMPLE_STALE_ADDRESS : 0,
			    .inner_frames = 1,
		    },
		    &entry.eip);
}

static void drain_ring(struct xenoprof_source *xenoprof, struct watched_domain *domain,
		       size_t index, uint64_t now)
{
	const size_t header_size = offsetof(struct xenoprof_buf, event_log);
	struct xenoprof_buf *ring = ring_of(domain, index);
	struct ring_state *state = &domain->states.data[index];
	const struct event_log *entries = (const void *)((const uint8_t *)ring + header_size);
	uint32_t head = __atomic_load_n(&ring->event_head, __ATOMIC_ACQUIRE);
	uint64_t lost = __atomic_load_n(&ring->lost_samples, __ATOMIC_RELAXED) - state->lost;
	uint32_t tail = ring->event_tail;
	uint32_t size = ring->event_size;

	if (size > (domain->rings.stride - header_size) / sizeof(*entries) || head >= size ||
	    tail >= size)
		return;
	for (; tail != head; tail = (tail + 1) % size) {
		struct event_log entry = entries[tail];

		/* On AMD, Xen logs any counter that reads as overflowed, even one that is off. */
		if (entry.event >= XENOPROF_COUNTER_SLOTS ||
		    xenoprof->owners[entry.event] == NO_OWNER)
			continue;
		take_entry(xenoprof, domain, ring->vcpu_id, entry, now);
		state->recent++;
	}
	__atomic_store_n(&ring->event_tail, tail, __ATOMIC_RELEASE);

	/* Xen does not say which event's samples it dropped. */
	state->lost += lost;
	state->recent += lost;
	if (xenoprof->recording)
		feed_loss(xenoprof->xen->feed, xenoprof->source_ids[0], feed_domain(domain),
			  LOSS_SOURCE_FULL, lost, 0);
}

static void drain(struct xenoprof_source *xenoprof)
{
	uint64_t now = monotonic_ns();

	vec_each(domain, &xenoprof->domains)
		for (size_t i = 0; i < domain->rings.count; i++)
			drain_ring(xenoprof, domain, i, now);
}

/* The rings go first: once Xen has released a dead guest, they are freed even if still mapped. */
static void end_session(struct xenoprof_source *xenoprof)
{
	const struct xen_handles *handles = &xenoprof->xen->handles;

	vec_each(domain, &xenoprof->domains)
		xenoprof_unmap(handles, &domain->rings);
	xenoprof_reset(handles);
	xenoprof->has_session = false;
	guard_note_xenoprof(&xenoprof->xen->guard, false);
}

static struct error *encode_events(struct xenoprof_source *xenoprof,
				   const struct xenoprof_init *cpu)
{
	const struct xen_options *options = xenoprof->xen->options;
	size_t slots = MIN((size_t)MAX(cpu->num_events, 0), XENOPROF_COUNTER_SLOTS);
	struct rate rate = options->rate;
	uint64_t cpu_hz = (uint64_t)xenoprof->xen->handles.cpu_khz * 1000;

	if (options->guest_frequency)
		rate.frequency = options->guest_frequency;
	for (size_t i = 0; i < MIN(xenoprof->event_count, slots); i++)
		TRY(xenoprof_encode(cpu->cpu_type, cpu_hz, &xenoprof->events[i], rate,
				    &xenoprof->counters[i]));
	return xenoprof_assign(cpu->cpu_type, slots, xenoprof->events, xenoprof->counters,
			       xenoprof->event_count, xenoprof->owners);
}

static struct error *list_domain(struct xenoprof_source *xenoprof, struct watched_domain *domain)
{
	const struct xen_handles *handles = &xenoprof->xen->handles;

	TRY(xenoprof_add_domain(handles, domain->guest ? domain->guest->key.domid : 0,
				&domain->rings));
	if (!vec_resize(&domain->states, domain->rings.count)) {
		xenoprof_unmap(handles, &domain->rings);
		return error_no_memory();
	}
	for (size_t i = 0; i < domain->rings.count; i++)
		domain->states.data[i] = (struct ring_state){ ring_of(domain, i)->lost_samples, 0 };
	return NULL;
}

static struct error *begin_session(struct xenoprof_source *xenoprof)
{
	const struct xen_handles *handles = &xenoprof->xen->handles;
	struct xenoprof_counter slots[XENOPROF_COUNTER_SLOTS] = { 0 };
	struct xenoprof_offer offer;
	struct xenoprof_init cpu;

	TRY(xenoprof_check_idle_host(handles, &offer));
	xenoprof->has_session = true;
	guard_note_xenoprof(&xenoprof->xen->guard, true);
	TRY(xenoprof_begin(handles, &cpu));
	TRY(encode_events(xenoprof, &cpu));
	vec_each(domain, &xenoprof->domains) {
		AUTO_ERROR struct error *error =
			domain->refused ? NULL : list_domain(xenoprof, domain);

		if (!error)
			continue;
		if (!domain->guest || !xenoprof->recording)
			return TAKE(error);
		domain->refused = true;
		feed_note(xenoprof->xen->feed,
			  NOTE(NOTE_GUEST_NOT_SAMPLED, .domid = domain->guest->key.domid,
			       .name = domain->guest->name, .detail = error->message));
	}
	for (size_t slot = 0; slot < ARRAY_LEN(slots); slot++)
		if (xenoprof->owners[slot] != NO_OWNER)
			slots[slot] = xenoprof->counters[xenoprof->owners[slot]];
	xenoprof->checked_at = monotonic_ns();
	return xenoprof_start(handles, slots);
}

static struct error *check_rate(struct xenoprof_source *xenoprof, uint64_t elapsed)
{
	vec_each(domain, &xenoprof->domains) {
		vec_each(state, &domain->states) {
			uint64_t rate = state->recent * NS_PER_S / elapsed;

			state->recent = 0;
			if (rate > RUNAWAY_RATE)
				return error_new("xenoprof was stopped: %" PRIu64
						 " NMIs a second on one "
						 "vCPU would harm the host; give a larger -c",
						 rate);
		}
	}
	return NULL;
}

/* The list changes only between sessions, and a destroyed guest is a zombie until it does. */
static struct error *renew_list(struct xenoprof_source *xenoprof)
{
	struct xen *xen = xenoprof->xen;
	uint64_t start = monotonic_ns();

	xenoprof->list_is_stale = false;
	TRY(guard_check(&xen->guard));
	xenoprof_stop(&xen->handles);
	drain(xenoprof);
	end_session(xenoprof);
	TRY(begin_session(xenoprof));
	feed_note(xen->feed,
		  NOTE(NOTE_XENOPROF_RESTARTED, .number = (monotonic_ns() - start) / NS_PER_MS));
	return NULL;
}

static void arrive(struct source *source, const struct guest *guest, bool is_newborn)
{
	struct xenoprof_source *xenoprof = xenoprof_of(source);
	bool has_room = xenoprof->domains.len - 1 < MAX_OPROF_DOMAINS;

	(void)is_newborn;
	if (!has_room || !vec_push(&xenoprof->domains, (struct watched_domain){ .guest = guest })) {
		feed_note(xenoprof->xen->feed,
			  NOTE(NOTE_XENOPROF_FULL, .domid = guest->key.domid, .name = guest->name));
		return;
	}
	xenoprof->list_is_stale = true;
	source->due = 0;
}

static void leave(struct source *source, const struct guest *guest)
{
	struct xenoprof_source *xenoprof = xenoprof_of(source);

	drain(xenoprof);
	vec_each(domain, &xenoprof->domains) {
		if (domain->guest != guest)
			continue;
		xenoprof_unmap(&xenoprof->xen->handles, &domain->rings);
		vec_deinit(&domain->states);
		*domain = xenoprof->domains.data[--xenoprof->domains.len];
		xenoprof->list_is_stale = true;
		source->due = 0;
		return;
	}
}

static struct error *poll_rings(struct source *source)
{
	struct xenoprof_source *xenoprof = xenoprof_of(source);
	uint64_t now = monotonic_ns();
	uint64_t elapsed = now - xenoprof->checked_at;

	drain(xenoprof);
	source->due = now + DRAIN_INTERVAL;
	if (xenoprof->list_is_stale)
		return renew_list(xenoprof);
	if (elapsed < CHECK_INTERVAL)
		return NULL;
	xenoprof->checked_at = now;
	TRY(guard_check(&xenoprof->xen->guard));
	return check_rate(xenoprof, elapsed);
}

static struct error *start(struct source *source)
{
	struct xenoprof_source *xenoprof = xenoprof_of(source);

	for (size_t i = 0; i < xenoprof->event_count; i++)
		xenoprof->source_ids[i] = feed_add_source(
			xenoprof->xen->feed, &(struct source_def){
						     .name = "xenoprof",
						     .event = xenoprof->events[i].name,
						     .unit = xenoprof->events[i].unit,
						     .period = xenoprof->counters[i].count,
						     .drain_interval = DRAIN_INTERVAL,
						     .flags = SOURCE_SEES_GUESTS,
					     });
	drain(xenoprof);
	xenoprof->samples = 0;
	xenoprof->recording = true;
	source->due = monotonic_ns() + DRAIN_INTERVAL;
	TRY_ALLOC(vec_push(&xenoprof->xen->listeners,
			   (struct guest_listener){ source, arrive, leave }));
	return NULL;
}

static struct error *stop(struct source *source)
{
	struct xenoprof_source *xenoprof = xenoprof_of(source);

	if (xenoprof->has_session)
		xenoprof_stop(&xenoprof->xen->handles);
	drain(xenoprof);
	if (!xenoprof->samples)
		feed_note(xenoprof->xen->feed, NOTE(NOTE_XENOPROF_NO_SAMPLES));
	for (size_t i = 0; xenoprof->samples && i < xenoprof->event_count; i++)
		if (!xenoprof->has_fired[i])
			feed_note(xenoprof->xen->feed, NOTE(NOTE_XENOPROF_EVENT_NO_SAMPLES,
							    .name = xenoprof->events[i].name,
							    .number = xenoprof->counters[i].count));
	return NULL;
}

static void destroy(struct source *source)
{
	struct xenoprof_source *xenoprof = xenoprof_of(source);

	if (xenoprof->has_session) {
		xenoprof_stop(&xenoprof->xen->handles);
		end_session(xenoprof);
	}
	close_fd(&xenoprof->lock);
	vec_each(domain, &xenoprof->domains)
		vec_deinit(&domain->states);
	vec_deinit(&xenoprof->domains);
	free(xenoprof);
}

/* The busy wait is the point: it gives the counters something to count on an idle host. */
static struct error *await_first_sample(struct xenoprof_source *xenoprof)
{
	for (uint64_t end = monotonic_ns() + PROBE_TIME; !xenoprof->samples; drain(xenoprof))
		if (monotonic_ns() > end)
			return error_new("xenoprof starts here but gives no samples");
	return NULL;
}

/* For cycles a timer can stand in. A rare event need not show, and only xenoprof can count it. */
static bool is_worth_a_probe(const struct xenoprof_source *xenoprof)
{
	const struct xen_options *options = xenoprof->xen->options;

	if (options->sources)
		return false;
	return !options->events.len ||
	       (xenoprof->event_count == 1 && strcmp(xenoprof->events[0].unit, "cycles") == 0 &&
		xenoprof->counters[0].count <= LONGEST_PROBED_PERIOD);
}

static struct error *set_up(struct xenoprof_source *xenoprof)
{
	static const struct event cycles = { .name = "cycles",
					     .unit = "cycles",
					     .type = PERF_TYPE_HARDWARE,
					     .config = PERF_COUNT_HW_CPU_CYCLES };
	struct xen *xen = xenoprof->xen;
	const event_vec *events = &xen->options->events;

	if (xen->guests.len > MAX_OPROF_DOMAINS)
		return error_new("xenoprof takes at most %d guests", MAX_OPROF_DOMAINS);
	xenoprof->events = events->len ? events->data : &cycles;
	xenoprof->event_count = MAX(events->len, 1);
	TRY_ALLOC(vec_resize(&xenoprof->domains, 1 + xen->guests.len));
	for (size_t i = 0; i < xen->guests.len; i++)
		xenoprof->domains.data[1 + i].guest = xen->guests.data[i];

	TRY(guard_await_xenoprof(&xen->handles, &xenoprof->lock));
	TRY(begin_session(xenoprof));
	if (is_worth_a_probe(xenoprof))
		return await_first_sample(xenoprof);
	if (xen->options->stacks && !(xen->options->sources & XEN_SOURCE_VCPU))
		feed_note(xen->feed, NOTE(NOTE_XENOPROF_NO_STACKS));
	return NULL;
}

struct error *xenoprof_source_create(struct xen *xen, struct source **out)
{
	static const struct source_ops ops = { start, poll_rings, stop, destroy };
	struct xenoprof_source *xenoprof = malloc(sizeof(*xenoprof));

	TRY_ALLOC(xenoprof);
	*xenoprof =
		(struct xenoprof_source){ .source = { &ops, .fd = -1 }, .xen = xen, .lock = -1 };

	struct error *error = set_up(xenoprof);

	if (error)
		destroy(&xenoprof->source);
	else
		*out = &xenoprof->source;
	return error;
}
