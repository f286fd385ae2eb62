#include "perf.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#define DRAIN_INTERVAL (100 * NS_PER_MS)
/* News wakes the loop record by record; a burst of it is taken in batches this far apart. */
#define REST_AFTER_WAKE (2 * NS_PER_MS)
#define CPU_CHECK_INTERVAL NS_PER_S
#define RESCAN_INTERVAL (250 * NS_PER_MS)
/* A mapping with the longest path, and a loss record before it. */
#define LARGEST_NEWS (MESSAGE_PATH_BYTES + 256)

static struct perf_source *perf_of(struct source *source)
{
	return CONTAINER_OF(source, struct perf_source, source);
}

/* Records are multiples of eight bytes, so a word never wraps. */
static const void *ring_at(const struct perf_ring *ring, uint64_t position)
{
	return (const uint8_t *)ring->control + PAGE_BYTES + (position & (ring->size - 1));
}

/* Whether the ring has a record from no later than limit. Sets its time. */
static bool load_next(struct perf_ring *ring, uint64_t limit)
{
	if (ring->tail >= ring->head)
		return false;

	const struct perf_event_header *header = ring_at(ring, ring->tail);
	/* A sample's time follows its address and task; any other record ends with it. */
	uint64_t at = header->type == PERF_RECORD_SAMPLE ? 24 : header->size - sizeof(uint64_t);

	ring->time = *(const uint64_t *)ring_at(ring, ring->tail + at);
	return ring->time <= limit;
}

static void take_record(struct perf_source *perf, struct perf_ring *ring)
{
	const struct perf_event_header *record = ring_at(ring, ring->tail);
	size_t size = record->size;
	size_t before_wrap = ring->size - (ring->tail & (ring->size - 1));

	if (size > before_wrap) {
		memcpy(perf->unwrapped, record, before_wrap);
		memcpy((uint8_t *)perf->unwrapped + before_wrap, ring_at(ring, 0),
		       size - before_wrap);
		record = (const struct perf_event_header *)perf->unwrapped;
	}
	if (record->type == PERF_RECORD_SAMPLE && reading_is_shared(perf_recent_share(perf, ring)))
		record = perf_scale_sample(perf, ring, record);
	perf_decode(perf, ring, record);
	ring->tail += size;
	if (ring->overflow_at && ring->tail >= ring->overflow_at) {
		ring->overflow_at = 0;
		perf_lose_news(perf);
	}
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
 * have been named from stale mappings. So a news ring that was ever too full counts as lossy.
 */
static void release_ring(struct perf_source *perf, struct perf_ring *ring)
{
	uint64_t old_tail = ring->control->data_tail;

	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_SEQ_CST);
	ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	if (!is_news(perf, ring->counter) || ring->head - old_tail + LARGEST_NEWS < ring->size)
		return;
	if (ring->head > ring->tail && !ring->overflow_at)
		ring->overflow_at = ring->head;
}

/*
 * Merges the rings by time, up to a limit read before their heads. A mapping's record is complete
 * before any code can run in it, so all the news that a sample up to the limit needs is in sight.
 */
static void drain(struct perf_source *perf)
{
	struct perf_ring **heap = perf->heap.data;
	uint64_t limit = monotonic_ns();
	size_t count = 0;

	vec_each(ring, &perf->rings) {
		release_ring(perf, ring);
		if (load_next(ring, limit))
			heap[count++] = ring;
	}
	for (size_t i = count / 2; i-- > 0;)
		sift_down(heap, count, i);
	while (count) {
		struct perf_ring *ring = heap[0];

		take_record(perf, ring);
		if (!load_next(ring, limit)) {
			release_ring(perf, ring);
			heap[0] = heap[--count];
		}
		sift_down(heap, count, 0);
	}
}

static void rescan(struct perf_source *perf)
{
	uint64_t start = monotonic_ns();

	if (!perf->needs_scan || start < perf->next_scan)
		return;
	if (perf_scan_tasks(perf))
		perf->needs_scan = false;
	else
		feed_mark(perf->feed, MESSAGE_FORGET);
	perf->next_scan = start + MAX(RESCAN_INTERVAL, 10 * (monotonic_ns() - start));
}

/* Whether a ring asked to be drained. Descriptors whose tasks have ended are dropped. */
static bool take_wakeups(struct perf_source *perf)
{
	struct epoll_event ready[64];
	int count = epoll_wait(perf->epoll, ready, ARRAY_LEN(ready), 0);

	for (int i = 0; i < count; i++) {
		const struct perf_descriptor *descriptor =
			&perf->descriptors.data[ready[i].data.u64];

		if (!(ready[i].events & (EPOLLHUP | EPOLLERR)))
			continue;
		epoll_ctl(perf->epoll, EPOLL_CTL_DEL, descriptor->fd, NULL);
		perf->live_samplers -= !is_news(perf, descriptor->counter);
	}
	return count > 0;
}

static struct error *control(struct perf_source *perf, bool news, unsigned long request)
{
	vec_each(descriptor, &perf->descriptors)
		if (is_news(perf, descriptor->counter) == news &&
		    ioctl(descriptor->fd, request, 0) < 0)
			return error_system(errno, "cannot switch %s on or off",
					    descriptor->counter->event.name);
	return NULL;
}

static struct error *start(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	source->fd = perf->epoll;
	source->due = monotonic_ns() + DRAIN_INTERVAL;
	if (follows_command(perf->options))
		return NULL;

	/* What changes during the scan is replayed over it, before the first sample. */
	TRY(control(perf, true, PERF_EVENT_IOC_ENABLE));
	if (!perf_scan_tasks(perf))
		perf_lose_news(perf);
	TRY(control(perf, false, PERF_EVENT_IOC_ENABLE));
	perf_begin_shares(perf);
	return NULL;
}

/* Losses that no record has told of yet. */
static void account(struct perf_source *perf, const struct perf_counter *counter)
{
	uint64_t lost = 0;

	vec_each(descriptor, &perf->descriptors) {
		uint64_t values[4] = { 0 };

		if (descriptor->counter == counter &&
		    read(descriptor->fd, values, sizeof(values)) > 0)
			lost += values[3];
	}
	if (lost > counter->lost)
		feed_loss(perf->feed, counter->source, HOST_DOMAIN, LOSS_SOURCE_FULL,
			  lost - counter->lost, 0);
}

static struct error *stop(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_tell_of_shares(perf);

	struct error *error = control(perf, false, PERF_EVENT_IOC_DISABLE);

	drain(perf);
	vec_each(counter, &perf->counters)
		if (!is_news(perf, counter))
			account(perf, counter);
	return error;
}

/* A CPU's events die when it goes offline, and their clocks stand still even once it is back. */
static bool cpus_have_changed(struct perf_source *perf)
{
	char list[sizeof(perf->cpu_list)];
	bool changed = false;

	vec_each(ring, &perf->rings) {
		uint64_t values[4];

		if (!is_news(perf, ring->counter) || read(ring->fd, values, sizeof(values)) < 0)
			continue;
		changed |= values[1] == ring->enabled_ns;
		ring->enabled_ns = values[1];
	}
	perf_list_cpus(perf->options, list, sizeof(list));
	return changed || strcmp(list, perf->cpu_list) != 0;
}

static struct error *follow_cpus(struct perf_source *perf)
{
	if (!perf->options->system_wide || monotonic_ns() < perf->next_cpu_check)
		return NULL;
	perf->next_cpu_check = monotonic_ns() + CPU_CHECK_INTERVAL;
	if (!cpus_have_changed(perf))
		return NULL;
	TRY(stop(&perf->source));
	vec_each(counter, &perf->counters)
		counter->lost = 0;
	TRY(perf_attach(perf));
	feed_mark(perf->feed, MESSAGE_FORGET);
	perf->needs_scan = false;
	feed_warn(perf->feed,
		  "CPUs came or went (%s are online); one that came was not sampled for its first "
		  "seconds",
		  perf->cpu_list);
	return start(&perf->source);
}

static struct error *poll_rings(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	/*
	 * Polling the epoll descriptor uses up perf's wake-up, so being early is the sign
	 * of one.
	 */
	bool woken = take_wakeups(perf) || monotonic_ns() < source->due;

	perf_look_at_shares(perf);
	drain(perf);
	rescan(perf);
	TRY(follow_cpus(perf));
	source->finished = !perf->live_samplers && !perf->options->system_wide;
	source->fd = woken ? -1 : perf->epoll;
	source->due = monotonic_ns() + (woken ? REST_AFTER_WAKE : DRAIN_INTERVAL);
	return NULL;
}

static void destroy(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_detach(perf);
	close_fd(&perf->epoll);
	perf_counters_deinit(perf);
	vec_deinit(&perf->rings);
	vec_deinit(&perf->descriptors);
	vec_deinit(&perf->heap);
	vec_deinit(&perf->processes);
	free(perf->unwrapped);
	free(perf);
}

static struct error *set_up(struct perf_source *perf)
{
	perf->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (perf->epoll < 0)
		return error_system(errno, "cannot watch perf's rings");
	TRY_ALLOC(perf->unwrapped = malloc(UINT16_MAX));
	TRY(perf_choose_counters(perf));
	return perf_attach(perf);
}

struct error *perf_source_create(const struct perf_options *options, struct feed *feed,
				 struct source **out)
{
	static const struct source_ops ops = { start, poll_rings, stop, destroy };
	struct perf_source *perf = malloc(sizeof(*perf));

	TRY_ALLOC(perf);
	*perf = (struct perf_source){ .source.ops = &ops, .options = options, .feed = feed };

	struct error *error = set_up(perf);

	if (error)
		destroy(&perf->source);
	else
		*out = &perf->source;
	return error;
}
