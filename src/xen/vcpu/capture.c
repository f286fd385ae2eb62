/* Pauses a guest if that gains anything, and turns its vCPUs into samples. */
#include "capture.h"

#include <string.h>

#include "capture_snapshot.h"

struct capture {
	struct xen *xen;
	const struct guest *guest;
	struct register_reader reader;
	struct guest_pages pages;
	struct snapshot_order order;
	struct buffer samples; /* of one poll: they are sent once the guest runs again */
	uint32_t unprobed;     /* samples in its kernel since the last probe */
	bool told_of_no_pause;
};

struct capture *capture_create(struct xen *xen, const struct guest *guest)
{
	struct capture *capture = malloc(sizeof(*capture));

	if (!capture)
		return NULL;
	*capture = (struct capture){ .xen = xen,
				     .guest = guest,
				     .reader = register_reader_on(&xen->handles) };
	capture->order.stacks = xen->options->stacks;
	guest_pages_init(&capture->pages, xen, guest);
	return capture;
}

void capture_destroy(struct capture *capture)
{
	if (!capture)
		return;
	guest_pages_release(&capture->pages);
	register_reader_deinit(&capture->reader);
	buffer_deinit(&capture->samples);
	free(capture);
}

void capture_refresh(struct capture *capture)
{
	guest_pages_refresh(&capture->pages);
}

/* Xen's pause lies within the call. If this thread was preempted around it, the guest was not. */
static bool read_timed(struct capture *capture, uint32_t vcpu, struct registers *registers,
		       uint64_t *pause)
{
	uint64_t cpu_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t start = monotonic_ns();
	bool read = registers_read(&capture->reader, capture->guest, vcpu, registers);
	uint64_t wall = monotonic_ns() - start;
	uint64_t cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start;

	*pause = MAX(*pause, MIN(wall, cpu));
	return read;
}

/* The time of a lost sample is still the guest's. */
static void count_as_unsampled(const struct capture *capture, const struct sample_message *sample)
{
	feed_loss(capture->xen->feed, sample->source, sample->domain, LOSS_UNSAMPLED, 0,
		  sample->weight);
}

/* The resolver puts its own result in place of this, if it gets a stack that it can walk. */
static enum cut_reason why_no_stack(const struct capture *capture)
{
	if (capture->guest->has_viridian_time)
		return CUT_GUEST_NOT_PAUSED;
	return capture->pages.forbidden ? CUT_GUEST_MEMORY : CUT_GUEST_KERNEL;
}

/* A guest that could not be paused anyway is not probed. */
static bool is_due_a_probe(struct capture *capture, const struct registers *registers)
{
	const uint32_t period = capture->order.plan.probe_period;

	if (!period || !capture->order.stacks || why_no_stack(capture) != CUT_GUEST_KERNEL ||
	    !registers->in_kernel || !registers->is_64_bit || ++capture->unprobed < period)
		return false;
	capture->unprobed = 0;
	return true;
}

static void queue_sample(struct capture *capture, struct sample_message sample,
			 const struct registers *registers, bool paused)
{
	const struct snapshot_order *order = &capture->order;
	struct buffer *out = &capture->samples;
	size_t start = out->len;

	sample.domain = capture->guest->id;
	sample.pid = sample.tid = sample.cpu = NO_NUMBER;
	sample.mode = registers->in_kernel ? MODE_KERNEL : MODE_USER;
	sample.inner_frames = 1;
	if (order->stacks) {
		sample.flags = SAMPLE_CUT;
		sample.cut = (uint8_t)why_no_stack(capture);
	}
	if (paused && order->plan.stack_bytes && registers->paging.levels)
		sample.flags |= SAMPLE_HAS_STACK_COPY | SAMPLE_HAS_SNAPSHOT;
	else if (is_due_a_probe(capture, registers))
		sample.flags |= SAMPLE_HAS_STACK_COPY | SAMPLE_HAS_SNAPSHOT | SAMPLE_STALE_STACK;

	buffer_append(out, &sample, sizeof(sample));
	buffer_append(out, &registers->general[host_arch->registers.ip], sizeof(uint64_t));
	if (sample.flags & SAMPLE_HAS_SNAPSHOT)
		snapshot_append(&capture->pages, registers, order, out);
	if (out->failed) {
		feed_loss(capture->xen->feed, sample.source, sample.domain, LOSS_RING_FULL, 1, 0);
		count_as_unsampled(capture, &sample);
		out->failed = false;
		out->len = start;
		return;
	}
	sample.header.size = (uint32_t)(out->len - start);
	memcpy(out->data + start, &sample.header, sizeof(sample.header));
}

static void send_samples(struct capture *capture, uint32_t source)
{
	struct feed *feed = capture->xen->feed;

	for (size_t at = 0; at < capture->samples.len;) {
		const struct message *message =
			(const struct message *)(capture->samples.data + at);
		void *room = feed_reserve_sample(feed, source, capture->guest->id, message->size);

		if (room) {
			memcpy(room, message, message->size);
			feed_commit(feed, message->size);
		} else {
			count_as_unsampled(capture, (const struct sample_message *)message);
		}
		at += message->size;
	}
	capture->samples.len = 0;
}

static void fetch_plan(struct capture *capture)
{
	const struct guest *guest = xen_lock_guest(capture->xen, capture->guest->id);

	if (!guest)
		return;
	capture->order.plan = guest->plan.plan;
	xen_unlock_guest(capture->xen);
}

static void tell_of_no_pause(struct capture *capture, const char *why)
{
	bool stacks = capture->order.stacks, tasks = capture->order.plan.has_tasks;

	if (capture->told_of_no_pause || (!stacks && !tasks))
		return;
	capture->told_of_no_pause = true;
	feed_note(capture->xen->feed, NOTE(!stacks ? NOTE_GUEST_NO_TASKS
					   : tasks ? NOTE_GUEST_NO_STACKS_OR_TASKS
						   : NOTE_GUEST_NO_STACKS,
					   .domid = capture->guest->key.domid, .detail = why));
}

/* Registers alone need no pause of the domain. A task or a stack must not change beside them. */
static bool is_worth_a_pause(struct capture *capture)
{
	const struct snapshot_order *order = &capture->order;
	const struct guest_plan *plan = &order->plan;
	const char *obstacle = capture->guest->has_viridian_time
				       ? "it has Viridian time, and pausing it would slow its clock"
				       : capture->pages.forbidden;

	if (obstacle && capture->xen->options->guest_memory)
		tell_of_no_pause(capture, obstacle);
	return !obstacle &&
	       (plan->has_tasks || (order->stacks && plan->stack_bytes && !plan->probe_period));
}

uint64_t capture_take(struct capture *capture, uint32_t source, uint64_t time,
		      struct sample_request *requests, size_t count)
{
	struct xen *xen = capture->xen;

	fetch_plan(capture);

	bool wants_pause = is_worth_a_pause(capture);
	bool pretends = wants_pause && xen->options->is_trial;
	uint64_t start = monotonic_ns();
	bool paused = wants_pause && !pretends &&
		      guard_pause(&xen->guard, &xen->handles, &capture->guest->key);
	uint64_t longest = 0;

	for (struct sample_request *request = requests; request < requests + count; request++) {
		struct sample_message sample = { .header = { .type = MESSAGE_SAMPLE, .time = time },
						 .weight = request->weight,
						 .source = source,
						 .vcpu = request->vcpu };
		struct registers registers;

		request->taken = paused ? registers_read(&capture->reader, capture->guest,
							 request->vcpu, &registers)
					: read_timed(capture, request->vcpu, &registers, &longest);
		if (request->taken)
			queue_sample(capture, sample, &registers, paused || pretends);
	}
	if (paused && !guard_unpause(&xen->guard, &xen->handles))
		feed_note(xen->feed, NOTE(NOTE_GUEST_UNPAUSED_BY_GUARDIAN,
					  .domid = capture->guest->key.domid));
	if (paused)
		longest = monotonic_ns() - start;
	send_samples(capture, source);
	return longest;
}
