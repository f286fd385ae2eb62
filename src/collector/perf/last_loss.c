/*
 * Before Linux 6.0 a loss cannot be read. The kernel tells of it only before the next record that
 * it writes, so at the end one is provoked: this thread renames itself on the ring's CPU.
 */
#include "perf.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#define MAX_CPUS 8192
#define LOST_COUNT_OFFSET 16 /* after the header and the event's id */

static bool provoke_record(const struct perf_ring *ring)
{
	const struct perf_event_attr attr = { .size = sizeof(attr),
					      .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .exclude_kernel = 1,
					      .comm = 1,
					      .use_clockid = 1,
					      .clockid = ring->counter->attr.clockid };
	AUTO_CLOSE int fd = perf_open(&attr, 0, (int)ring->cpu);
	cpu_set_t before[MAX_CPUS / CPU_SETSIZE], there[MAX_CPUS / CPU_SETSIZE] = { 0 };
	char name[COMM_BYTES];

	CPU_SET_S(ring->cpu, sizeof(there), there);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    prctl(PR_GET_NAME, name) < 0 || sched_getaffinity(0, sizeof(before), before) < 0 ||
	    sched_setaffinity(0, sizeof(there), there) < 0)
		return false;
	prctl(PR_SET_NAME, name);
	sched_setaffinity(0, sizeof(before), before);
	return true;
}

uint64_t perf_last_loss(const struct perf_ring *ring)
{
	const uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);

	if (!ring->ended_full)
		return 0;
	/* If that CPU is out of reach, a count that is too low at least shows that there is one. */
	if (!provoke_record(ring))
		return 1;

	const struct perf_event_header *next = perf_ring_at(ring, head);

	if (__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) == head ||
	    next->type != PERF_RECORD_LOST)
		return 0;
	return *(const uint64_t *)perf_ring_at(ring, head + LOST_COUNT_OFFSET);
}
