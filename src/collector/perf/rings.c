/* Takes the records out of the kernel's rings, in order of time. */
#include "perf.h"

#include <string.h>

/* A mapping with the longest path, and a loss record before it. */
#define LARGEST_SIDEBAND (MESSAGE_PATH_BYTES + 256)
/* How far the clock that the kernel reads in an NMI, or on another CPU, may be from ours. */
#define CLOCK_TOLERANCE (100 * NS_PER_MS)
#define LARGEST_RECORD UINT16_MAX
#define COPIES_AT_ONCE 1024
#define PREFETCH_BYTES 320    /* a short chain, and the registers */
#define SAMPLE_TIME_OFFSET 24 /* after the header, address and task */

/* The event for kernel symbols asks for no timestamps, and may be the one to report a loss. */
static bool has_timestamp(const struct perf_event_header *header)
{
	return header->type != PERF_RECORD_KSYMBOL && header->type != PERF_RECORD_LOST;
}

/* The record was complete when the head was read, so its time cannot be later than now. */
static bool is_possible(const struct perf_source *perf, uint64_t time, uint64_t limit)
{
	return time + CLOCK_TOLERANCE >= perf->opened_at &&
	       (time <= limit || time <= monotonic_ns() + CLOCK_TOLERANCE);
}

static void skip_damage(struct perf_source *perf, struct perf_ring *ring, uint64_t size)
{
	if (is_sideband(perf, ring->counter))
		perf_lose_sideband(perf);
	else
		perf_lose_samples(perf, ring, 1);
	ring->tail += size;
	if (!perf->warned_of_damage)
		feed_note(perf->feed, NOTE(NOTE_PERF_RING_DAMAGED));
	perf->warned_of_damage = true;
}

/* Records with stacks lie far apart, and other rings' records are taken before this one. */
__attribute__((always_inline)) static inline void prefetch_record(const struct perf_ring *ring,
								  size_t size)
{
	for (size_t at = CACHE_LINE_BYTES; at < MIN(size, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
		__builtin_prefetch(perf_ring_at(ring, ring->tail + at));
	__builtin_prefetch(perf_ring_at(ring, ring->tail + size - sizeof(uint64_t)));
	__builtin_prefetch(perf_ring_at(ring, ring->tail + size + SAMPLE_TIME_OFFSET));
}

/* Whether the ring has a record from no later than limit. Sets its time. */
static bool load_next(struct perf_source *perf, struct perf_ring *ring, uint64_t limit)
{
	while (ring->tail < ring->head) {
		const struct perf_event_header *header = perf_ring_at(ring, ring->tail);
		/* Any other record ends with its time. */
		uint64_t at = header->type == PERF_RECORD_SAMPLE ? SAMPLE_TIME_OFFSET
								 : header->size - sizeof(uint64_t);

		if (header->size <= sizeof(*header) || header->size % sizeof(uint64_t) ||
		    at >= header->size || header->size > ring->head - ring->tail) {
			skip_damage(perf, ring, ring->head - ring->tail);
			break;
		}
		/* It keeps the ring's time, which is the earliest that it can be from. */
		if (!has_timestamp(header))
			return true;

		uint64_t time = *(const uint64_t *)perf_ring_at(ring, ring->tail + at);

		time += perf->clock_offset;
		if (is_possible(perf, time, limit)) {
			ring->time = time;
			prefetch_record(ring, header->size);
			return time <= limit;
		}
		skip_damage(perf, ring, header->size);
	}
	return false;
}

static void check_overflow(struct perf_source *perf, struct perf_ring *ring)
{
	if (ring->overflow_at && ring->tail >= ring->overflow_at) {
		ring->overflow_at = 0;
		perf_lose_sideband(perf);
	}
}

static void take_record(struct perf_source *perf, struct perf_ring *ring)
{
	const struct perf_event_header *record = perf_ring_at(ring, ring->tail);
	size_t size = record->size;
	size_t before_wrap = ring->size - (ring->tail & (ring->size - 1));

	if (size > before_wrap) {
		memcpy(perf->unwrapped, record, before_wrap);
		memcpy((uint8_t *)perf->unwrapped + before_wrap, perf_ring_at(ring, 0),
		       size - before_wrap);
		record = (const struct perf_event_header *)perf->unwrapped;
	}
	perf_decode(perf, ring, record);
	ring->tail += size;
	check_overflow(perf, ring);
}

static void sift_down(struct perf_ring **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		struct perf_ring *parent = heap[at];

		child += child + 1 < count && heap[child + 1]->time < heap[child]->time;
		if (parent->time <= heap[child]->time)
			break;
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

/*
 * The kernel tells of lost records only with the next one that fits, and by then samples would
 * have been named from stale mappings. So a sideband ring that was ever too full counts as lossy.
 */
static void release_ring(struct perf_source *perf, struct perf_ring *ring)
{
	uint64_t old_tail = ring->control->data_tail, old_head = ring->head;

	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_SEQ_CST);
	ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST);
	if (ring->head != old_head)
		ring->ended_full = ring->head - old_tail + LARGEST_RECORD >= ring->size;
	if (!is_sideband(perf, ring->counter) ||
	    ring->head - old_tail + LARGEST_SIDEBAND < ring->size)
		return;
	if (ring->head > ring->tail && !ring->overflow_at)
		ring->overflow_at = ring->head;
}

static void copy_stacks(void *context, size_t worker, size_t first, size_t end)
{
	const struct perf_pending_copy *copies = context;

	(void)worker;
	for (size_t i = first; i < end; i++)
		memcpy(copies[i].to, copies[i].from, copies[i].size);
}

/* A feed that waits for room needs the resolver to see every message at once. */
static void begin_copies(struct perf_source *perf)
{
	if (perf->workers && !perf->feed->patient && vec_reserve(&perf->copies, COPIES_AT_ONCE))
		ring_hold(perf->feed->ring);
}

static void finish_copies(struct perf_source *perf)
{
	workers_run(perf->workers, copy_stacks, perf->copies.data, perf->copies.len);
	perf->copies.len = 0;
	ring_publish(perf->feed->ring);
}

/* If it is empty, whatever comes next was finished after the limit. */
static void leave_ring(struct perf_source *perf, struct perf_ring *ring, uint64_t limit)
{
	check_overflow(perf, ring);
	if (ring->tail == ring->head)
		ring->time = limit;
	if (!perf->copies.len && ring->control->data_tail != ring->tail)
		release_ring(perf, ring);
}

/*
 * Merges the rings by time, up to a limit read before their heads. A mapping's record is complete
 * before any code can run in it, so every sideband record that a sample up to the limit needs has
 * been written.
 */
void perf_drain(struct perf_source *perf)
{
	struct perf_ring **heap = perf->heap.data;
	const struct file_clock now = file_clock_read();
	const uint64_t limit = now.time;
	size_t count = 0;

	vec_each(ring, &perf->rings) {
		release_ring(perf, ring);
		if (load_next(perf, ring, limit))
			heap[count++] = ring;
		else
			leave_ring(perf, ring, limit);
	}
	for (size_t i = count / 2; i-- > 0;)
		sift_down(heap, count, i);
	begin_copies(perf);
	while (count) {
		struct perf_ring *ring = heap[0];
		const uint64_t before = ring->tail;

		take_record(perf, ring);
		/* A slow drain gives the kernel its room back as it goes. */
		if ((before ^ ring->tail) >= ring->size / 8 && !perf->copies.len)
			release_ring(perf, ring);
		if (!load_next(perf, ring, limit)) {
			leave_ring(perf, ring, limit);
			heap[0] = heap[--count];
		}
		sift_down(heap, count, 0);
		if (perf->copies.len == COPIES_AT_ONCE) {
			finish_copies(perf);
			begin_copies(perf);
		}
	}
	finish_copies(perf);
	vec_each(ring, &perf->rings)
		if (ring->control->data_tail != ring->tail)
			release_ring(perf, ring);
	perf->file_clock = now;
}
