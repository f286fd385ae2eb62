/* The perf source: when its events start and stop, and its rings are drained. */
#include "perf.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <xprof/base/io.h>

#define DRAIN_INTERVAL (100 * NS_PER_MS)
/* Each sideband record wakes the loop; a burst of them is taken in batches this far apart. */
#define REST_AFTER_WAKE (2 * NS_PER_MS)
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

/*
 * The drain after a burst reads a clock for files that has passed what its tasks wrote. Sideband
 * records do not wake the collector of a crowd, so it must look for them.
 */
static uint64_t drain_interval(const struct perf_source *perf)
{
	return perf->was_woken || perf->is_crowded ? LONGEST_TICK : DRAIN_INTERVAL;
}

static bool hears_of_kernel_code(const struct perf_source *perf)
{
	vec_each(descriptor, &perf->descriptors)
		if (descriptor->is_for_symbols)
			return true;
	return false;
}

static struct error *start(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	await_file_clock(perf);
	source->fd = perf->epoll;
	source->due = monotonic_ns() + drain_interval(perf);
	perf->is_running = true;
	if (follows_command(perf->options))
		return NULL;

	/* Before Linux 5.1 it is as if those records were lost: BPF programs must be polled for. */
	if (perf->options->system_wide && !hears_of_kernel_code(perf))
		feed_mark(perf->feed, MESSAGE_FORGET);

	/* What changes during the scan is replayed over it, before the first sample. */
	TRY(control(perf, true, PERF_EVENT_IOC_ENABLE));
	TRY(perf_refresh_followed(perf));
	if (!perf_scan_tasks(perf))
		perf_lose_sideband(perf);
	TRY(control(perf, false, PERF_EVENT_IOC_ENABLE));
	perf_start_multiplexing(perf);
	if (!perf->options->off_cpu)
		return NULL;
	source->due = monotonic_ns();
	return perf_start_off_cpu(perf, source->due);
}

static struct error *stop(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_warn_of_multiplexing(perf);
	perf_read_counts(perf, true);

	const uint64_t end = monotonic_ns();
	struct error *error = control(perf, false, PERF_EVENT_IOC_DISABLE);

	perf_drain(perf);
	sleepers_finish(&perf->sleepers, end);
	vec_each(ring, &perf->rings)
		perf_account_lost(perf, ring);
	perf_cover_short_tasks(perf, true);
	return error;
}

static struct error *poll_rings(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	const uint64_t began = monotonic_ns();
	bool woken = false;

	if (source->is_readable || source->fd < 0)
		TRY(perf_take_wakeups(perf, &woken));
	/* Polling the epoll descriptor uses up perf's wake-up. */
	woken |= source->is_readable;
	perf_poll_multiplexing(perf);
	perf_read_counts(perf, false);
	perf_drain(perf);
	TRY(perf_follow_cpus(perf));
	TRY(rescan(perf));
	perf_cover_short_tasks(perf, false);
	source->finished = !perf->options->system_wide && !perf_has_live_tasks(perf);
	source->fd = woken ? -1 : perf->epoll;
	source->due = monotonic_ns() + (woken ? REST_AFTER_WAKE : drain_interval(perf));
	if (perf->options->off_cpu) {
		const uint64_t due = perf_poll_off_cpu(perf);

		source->due = MIN(source->due, due);
	}
	source->slack = woken ? 0 : drain_interval(perf) / 2;
	perf->was_woken = woken;
	perf->feed->host_work += monotonic_ns() - began;
	return NULL;
}

static void destroy(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_detach(perf);
	close_fd(&perf->epoll);
	cpu_watch_deinit(&perf->cpu_watch);
	perf_counters_deinit(perf);
	vec_deinit(&perf->rings);
	vec_deinit(&perf->descriptors);
	vec_deinit(&perf->heap);
	workers_destroy(perf->workers);
	vec_deinit(&perf->copies);
	sleepers_deinit(&perf->sleepers);
	vec_deinit(&perf->processes);
	map_deinit(&perf->followed);
	free(perf->unwrapped);
	free(perf);
}

static struct error *drop_privileges(void)
{
	return privileges_keep(0);
}

static struct error *set_up(struct perf_source *perf)
{
	cpu_watch_init(&perf->cpu_watch);
	perf->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (perf->epoll < 0)
		return error_system(errno, "cannot watch perf's rings");
	TRY_ALLOC(perf->unwrapped = malloc(UINT16_MAX));
	perf->clock_offset = monotonic_offset();
	perf->in_pid_namespace = in_pid_namespace();
	if (perf->options->system_wide && !proc_is_own())
		feed_note(perf->feed, NOTE(NOTE_FOREIGN_PROC));
	TRY(perf_choose_counters(perf));
	TRY(workers_create(perf->options->helpers, drop_privileges, &perf->workers));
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
