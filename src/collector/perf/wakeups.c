/*
 * How the rings wake the collector, and tell it that their tasks have ended. A wake-up visits every
 * descriptor of its ring, at the profiled program's expense. So only one of each ring is watched,
 * and when that one's tasks have ended, the next.
 */
#include "perf.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include <xprof/arch/host.h>

uint32_t perf_wakeup_bytes(const struct perf_source *perf, const struct perf_counter *counter)
{
	const size_t size = counter->ring_pages * host_page_bytes();

	if (perf->is_crowded)
		return (uint32_t)(size / 2);
	/* A sideband record wakes the collector at once, to open a file while it exists. */
	return is_sideband(perf, counter) ? 1 : (uint32_t)(size / 4);
}

/* -1 if all have ended. Those for kernel symbols come last, and may never end. */
static int watched_fd(const struct perf_source *perf, const struct perf_ring *ring)
{
	if (ring->ended_descriptors == ring->descriptor_count)
		return -1;

	const struct perf_descriptor *descriptor =
		&perf->descriptors.data[ring->first_descriptor + ring->ended_descriptors];

	return descriptor->is_for_symbols ? -1 : descriptor->fd;
}

struct error *perf_watch_ring(struct perf_source *perf, const struct perf_ring *ring)
{
	const int fd = watched_fd(perf, ring);
	struct epoll_event watch = { EPOLLIN, { .fd = fd } };

	if (fd >= 0 && epoll_ctl(perf->epoll, EPOLL_CTL_ADD, fd, &watch) < 0)
		return error_system(errno, "cannot watch a perf ring");
	return NULL;
}

void perf_unwatch_ring(struct perf_source *perf, const struct perf_ring *ring)
{
	if (watched_fd(perf, ring) >= 0)
		epoll_ctl(perf->epoll, EPOLL_CTL_DEL, watched_fd(perf, ring), NULL);
}

static bool has_ended(int fd)
{
	struct pollfd watched = { .fd = fd };

	return poll(&watched, 1, 0) > 0;
}

static struct error *watch_next(struct perf_source *perf, struct perf_ring *ring)
{
	perf_unwatch_ring(perf, ring);
	do
		ring->ended_descriptors++;
	while (has_ended(watched_fd(perf, ring)));
	return perf_watch_ring(perf, ring);
}

struct error *perf_take_wakeups(struct perf_source *perf, bool *woken)
{
	struct epoll_event ready[64];
	const int count = epoll_wait(perf->epoll, ready, ARRAY_LEN(ready), 0);

	*woken = count > 0;
	for (int i = 0; i < count; i++) {
		if (!(ready[i].events & (EPOLLHUP | EPOLLERR)))
			continue;
		vec_each(ring, &perf->rings)
			if (watched_fd(perf, ring) == ready[i].data.fd)
				TRY(watch_next(perf, ring));
	}
	return NULL;
}

bool perf_has_live_tasks(const struct perf_source *perf)
{
	vec_each(ring, &perf->rings)
		if (!is_sideband(perf, ring->counter) && !ring->is_cpu_wide &&
		    watched_fd(perf, ring) >= 0)
			return true;
	return false;
}
