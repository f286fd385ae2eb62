/* What the files that choose, open and read stat's counters share. */
#pragma once

#include <linux/perf_event.h>

#include <xprof/counting.h>

/*
 * One event on one CPU or thread. A thread needs a descriptor for each kind of core, and one more
 * to tell its time: the kernel may drop a part's time enabled when a child ends on the other kind.
 */
struct cell {
	uint32_t place;
	int fds[MAX_EVENT_PARTS + 1];
	size_t fd_count;
	size_t part_count; /* the descriptors that count the event come first */
	struct reading last;
};

struct counted_event {
	struct event event;
	struct event_plan plan;
	struct perf_event_attr attr;
	bool is_supported;
	VEC(struct cell) cells;
};

struct counting {
	const struct counting_options *options;
	string_vec *warnings;
	VEC(struct counted_event) events;
	u32_vec places; /* the CPUs or threads */
	char online[1024];
};

static inline bool counts_cpus(const struct counting *counting)
{
	return counting->options->scope >= SCOPE_CPUS;
}

/* choose.c: finds out which of the events this machine and this user can count. */
MUST_CHECK struct error *counting_choose_events(struct counting *counting);
