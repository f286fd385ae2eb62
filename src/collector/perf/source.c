/* The perf source: when its events start and stop, and its rings are drained. */
#include "perf.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <xprof/base/io.h>

#define DRAIN_INTERVAL (100 * NS_PER_MS)
/* Each sideband record wakes the loop; a burst of them is taken in batches this far apart. */
#define REST_AFTER_WAKE (2 * NS_PER_MS)
/* The drain after a burst reads a clock for files that has passed what its tasks wrote. */
#define LONGEST_TICK (10 * NS_PER_MS)
#define RESCAN_INTERVAL (250 * NS_PER_MS)

static struct perf_source *perf_of(struct source *source)
{
	return CONTAINER_OF(source, struct perf_source, source);
}

static struct error *rescan(struct perf_source *perf)
{
	uint64_t start = monotonic_ns();

	if (!perf->needs_scan || start < perf->next_scan)
		return NULL;
	TRY(perf_refresh_followed(perf));
	if (perf_scan_tasks(perf))
		perf->needs_scan = false;
	else
		feed_mark(perf->feed, MESSAGE_FORGET);
	perf->next_scan = start + MAX(RESCAN_INTERVAL, 10 * (monotonic_ns() - start));
	return NULL;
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
		perf->live_samplers -= descriptor->samples_task;
	}
	return count > 0;
}

static struct error *control(struct perf_source *perf, bool sideband, unsigned long request)
{
	vec_each(ring, &perf->rings)
		if (is_sideband(perf, ring->counter) == sideband)
			TRY(perf_control_ring(perf, ring, request));
	return NULL;
}

/*
 * A program that was built a moment ago may end before it can be opened. Its time shows that it was
 * not written since only if the clock for files has moved on before it runs.
 */
static void await_file_clock(struct perf_source *perf)
{
	const struct timespec step = ns_timespec(NS_PER_MS / 2);
	const uint64_t end = monotonic_ns() + FILE_TIME_LAG;

	perf->file_clock = file_clock_read();
	while (perf->options->command && perf->file_clock.stamp <= perf->created &&
	       perf->file_clock.time < end) {
		nanosleep(&step, NULL);
		perf->file_clock = file_clock_read();
	}
}

static struct error *start(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	await_file_clock(perf);
	source->fd = perf->epoll;
	source->due = monotonic_ns() + DRAIN_INTERVAL;
	perf->is_running = true;
	if (follows_command(perf->options))
		return NULL;

	/* What changes during the scan is replayed over it, before the first sample. */
	TRY(control(perf, true, PERF_EVENT_IOC_ENABLE));
	TRY(perf_refresh_followed(perf));
	if (!perf_scan_tasks(perf))
		perf_lose_sideband(perf);
	TRY(control(perf, false, PERF_EVENT_IOC_ENABLE));
	perf_start_multiplexing(perf);
	return NULL;
}

static struct error *stop(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_warn_of_multiplexing(perf);
	perf_read_counts(perf, true);

	struct error *error = control(perf, false, PERF_EVENT_IOC_DISABLE);

	perf_drain(perf);
	vec_each(ring, &perf->rings)
		perf_account_lost(perf, ring);
	perf_cover_short_tasks(perf, true);
	return error;
}

static struct error *poll_rings(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	/* Polling the epoll descriptor uses up perf's wake-up, so being early shows one. */
	bool woken = take_wakeups(perf) || monotonic_ns() < source->due;

	perf_poll_multiplexing(perf);
	perf_read_counts(perf, false);
	perf_drain(perf);
	TRY(perf_follow_cpus(perf));
	TRY(rescan(perf));
	perf_cover_short_tasks(perf, false);
	source->finished = !perf->live_samplers && !perf->options->system_wide;
	source->fd = woken ? -1 : perf->epoll;
	source->due = monotonic_ns() + (woken		  ? REST_AFTER_WAKE
					: perf->was_woken ? LONGEST_TICK
							  : DRAIN_INTERVAL);
	perf->was_woken = woken;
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
	map_deinit(&perf->followed);
	free(perf->unwrapped);
	free(perf);
}

static struct error *set_up(struct perf_source *perf)
{
	perf->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (perf->epoll < 0)
		return error_system(errno, "cannot watch perf's rings");
	TRY_ALLOC(perf->unwrapped = malloc(UINT16_MAX));
	perf->clock_offset = monotonic_offset();
	perf->in_pid_namespace = in_pid_namespace();
	if (perf->options->system_wide && !proc_is_own())
		feed_note(perf->feed, NOTE(NOTE_FOREIGN_PROC));
	cpu_watch_init(&perf->cpu_watch);
	TRY(perf_choose_counters(perf));
	return perf_attach(perf);
}

struct error *perf_source_create(const struct perf_options *options, struct feed *feed,
				 struct source **out)
{
	static const struct source_ops ops = { start, poll_rings, stop, destroy };
	struct perf_source *perf = malloc(sizeof(*perf));

	TRY_ALLOC(perf);
	*perf = (struct perf_source){ .source.ops = &ops,
				      .options = options,
				      .feed = feed,
				      .created = clock_ns(CLOCK_REALTIME) };

	struct error *error = set_up(perf);

	if (error)
		destroy(&perf->source);
	else
		*out = &perf->source;
	return error;
}
