/* Turns the kernel's records into messages: samples, sideband and losses. */
#include "perf.h"

#include <string.h>

#include <xprof/stream/stack_ends.h>

void perf_lose_sideband(struct perf_source *perf)
{
	sleepers_doubt_all(&perf->sleepers, monotonic_ns()); /* some may have ended */
	if (perf->needs_scan)
		return;
	perf->needs_scan = perf->has_lost_sideband = true;
	feed_mark(perf->feed, MESSAGE_FORGET);
	feed_loss(perf->feed, perf->counters.data[0].source, HOST_DOMAIN, LOSS_TASK_EVENTS, 1, 0);
}

static void follow_task(struct perf_source *perf, const struct task_message *task)
{
	if (!perf->options->system_wide)
		perf_follow_record(perf, task);
	if (perf->options->off_cpu)
		sleepers_follow(&perf->sleepers, task);
}

static void set_word(uint8_t *message, size_t offset, uint64_t value)
{
	memcpy(message + offset, &value, sizeof(value));
}

/* From a loss until the next scan, none is sent: it would build on missing records. */
static void decode_sideband(struct perf_source *perf, const struct perf_ring *ring,
			    struct perf_event_header header, struct cursor body)
{
	struct perf_sideband sideband;

	/* No event here asks for build ids, so the flag can only have leaked from another's. */
	header.misc &= (uint16_t)~PERF_RECORD_MISC_MMAP_BUILD_ID;
	if (!perf_parse_sideband(&header, ring->time, body, &sideband))
		return;
	if (sideband.header.type == MESSAGE_KERNEL_SYMBOL)
		set_word(sideband.kernel_symbol, offsetof(struct kernel_symbol_message, latest),
			 monotonic_ns());
	else if (sideband.header.type == MESSAGE_MAPPING)
		set_word(sideband.mapping, offsetof(struct mapping_message, stamp_floor),
			 ring->time >= perf->file_clock.time ? perf->file_clock.stamp : 0);
	else
		follow_task(perf, &sideband.task);
	if (!perf->needs_scan &&
	    !feed_try(perf->feed, &sideband.header, sideband.size, sideband.text))
		perf_lose_sideband(perf);
}

/* From the moment that whole CPUs are sampled, their rings alone speak for the followed tasks. */
static bool is_wanted(struct perf_source *perf, const struct perf_ring *ring,
		      const struct perf_sample *sample)
{
	uint64_t since = ring->counter->coverage.cpu_wide_since;
	bool in_kernel = (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;

	if (!since)
		return true;
	if (!ring->is_cpu_wide)
		return sample->time < since;
	return sample->time >= since &&
	       perf_follows_sample(perf, sample->tid, sample->time, in_kernel);
}

/* On whole CPUs, only a clock has a count for the followed tasks to compare with. */
static bool adds_to_coverage(const struct perf_ring *ring)
{
	return !ring->is_cpu_wide || event_is_clock(&ring->counter->event);
}

static void add_to_coverage(const struct perf_ring *ring, uint64_t weight)
{
	struct perf_coverage *coverage = &ring->counter->coverage;

	coverage->debt -= coverage->debt > 0;
	if (!adds_to_coverage(ring))
		return;
	coverage->weight += weight;
	coverage->samples++;
}

/* 0 if the sample is to be left out. */
static uint64_t weigh(struct perf_ring *ring, uint64_t period)
{
	uint64_t quantum = ring->counter->quantum;
	struct reading share = perf_recent_share(ring);

	if (quantum) {
		period += ring->remainder;
		ring->remainder = period % quantum;
		return period - ring->remainder;
	}
	share.count = period;
	return reading_is_shared(share) ? reading_scaled(share) : period;
}

void perf_trim_stack(const struct perf_source *perf, struct perf_sample *sample)
{
	if (sample->stack.left && perf->options->stack_ends)
		sample->stack.left = stack_ends_trim(perf->options->stack_ends, sample->tid,
						     perf_sample_stack_pointer(sample),
						     sample->stack.at, sample->stack.left);
}

/* Other threads may copy the stack later, unless the record is itself a copy that will not last. */
static void send_sample(struct perf_source *perf, const struct perf_ring *ring,
			struct perf_sample sample)
{
	const uint32_t source = ring->counter->source;
	struct perf_pending_copy copy = { 0 };

	perf_trim_stack(perf, &sample);
	if (perf->feed->ring->is_held && perf->copies.len < perf->copies.cap &&
	    (uintptr_t)sample.stack.at - (uintptr_t)ring->data < ring->size)
		sample.defers_stack = &copy;

	struct sample_message *room =
		feed_reserve_sample(perf->feed, source, HOST_DOMAIN, perf_sample_room(&sample));

	/* The resolver need not hurry to read of the idle task or of xprof: they will not end. */
	const bool can_wait = !sample.pid || feed_is_own_process(perf->feed, sample.pid);

	if (room)
		(can_wait ? feed_commit_quietly : feed_commit)(
			perf->feed, perf_sample_to_message(&sample, source, perf->max_stack, room));
	if (copy.size)
		perf->copies.data[perf->copies.len++] = copy;
}

static void decode_sample(struct perf_source *perf, struct perf_ring *ring, uint16_t misc,
			  struct cursor *body)
{
	const struct perf_counter *counter = ring->counter;
	struct perf_sample sample;

	perf_parse_sample(&counter->attr, misc, body, &sample);
	sample.cpu = ring->cpu;
	sample.time = ring->time;
	sample.in_namespace = perf->in_pid_namespace;
	ring->seen++;
	if (!is_wanted(perf, ring, &sample))
		return;
	if (counter->role == ROLE_WAIT_STACKS) {
		perf_take_wait_stack(perf, sample);
		return;
	}
	ring->kept++;
	if (!perf->options->system_wide)
		add_to_coverage(ring, sample.period);
	sample.period = weigh(ring, sample.period);
	if (sample.period)
		send_sample(perf, ring, sample);
}

/* Where other programs' samples are dropped, they are taken to have had their share of the loss. */
void perf_lose_samples(struct perf_source *perf, const struct perf_ring *ring, uint64_t count)
{
	/* Its wait is timed all the same. */
	if (ring->counter->role == ROLE_WAIT_STACKS)
		return;
	if (ring->counter->role == ROLE_SWITCHES)
		sleepers_doubt_all(&perf->sleepers, monotonic_ns());
	if (count && ring->is_cpu_wide && ring->kept < ring->seen)
		count = 1 + (uint64_t)((unsigned __int128)count * ring->kept / ring->seen);
	if (adds_to_coverage(ring))
		ring->counter->coverage.lost += count;
	feed_loss(perf->feed, ring->counter->source, HOST_DOMAIN, LOSS_SOURCE_FULL, count, 0);
}

void perf_account_lost(struct perf_source *perf, struct perf_ring *ring)
{
	uint64_t lost = 0;

	if (is_sideband(perf, ring->counter))
		return;
	if (ring->counter->attr.read_format & FORMAT_LOST)
		perf_read_ring(perf, ring, &lost);
	else
		lost = ring->lost + perf_last_loss(ring);
	if (lost > ring->lost)
		perf_lose_samples(perf, ring, lost - ring->lost);
}

static void decode_lost(struct perf_source *perf, struct perf_ring *ring, struct cursor *body)
{
	cursor_u64(body); /* the event's id */
	uint64_t count = cursor_u64(body);

	/* A loss of sideband records was handled when their ring was found full. */
	if (is_sideband(perf, ring->counter))
		return;
	ring->lost += count;
	perf_lose_samples(perf, ring, count);
}

void perf_decode(struct perf_source *perf, struct perf_ring *ring,
		 const struct perf_event_header *record)
{
	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	uint32_t source = ring->counter->source;

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		decode_sample(perf, ring, record->misc, &body);
		break;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		perf_take_switch(perf, ring, record->misc, body);
		break;
	case PERF_RECORD_LOST:
		decode_lost(perf, ring, &body);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		perf_lose_samples(perf, ring, cursor_u64(&body));
		break;
	case PERF_RECORD_THROTTLE:
		ring->throttled_at = ring->time;
		feed_loss(perf->feed, source, HOST_DOMAIN, LOSS_THROTTLED, 1, 0);
		break;
	case PERF_RECORD_UNTHROTTLE:
		/* A task is let go only when it next runs, but has run for a tick at most. */
		if (ring->throttled_at && ring->time > ring->throttled_at)
			feed_loss(perf->feed, source, HOST_DOMAIN, LOSS_THROTTLED, 0,
				  MIN(ring->time - ring->throttled_at,
				      ring->is_cpu_wide ? UINT64_MAX : LONGEST_TICK));
		ring->throttled_at = 0;
		break;
	default:
		decode_sideband(perf, ring, *record, body);
	}
}
