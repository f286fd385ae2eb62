/* What the files that choose, open and read stat's counters share. */
#pragma once

#include <linux/perf_event.h>

#include <xprof/collector/counting.h>

/*
 * One event on one CPU or thread. A thread needs a descriptor for each kind of core, and one more
 * to tell its time: the kernel may drop a part's time enabled when a child ends on the other kind.
 */
struct counter_cell {
	uint32_t place;
	int fds[MAX_EVENT_PARTS + 1];
	size_t fd_count;
	size_t part_count;		 /* the descriptors that count the event come first */
	uint64_t kinds[MAX_EVENT_PARTS]; /* of those: see part_kind */
	struct reading last;
	struct reading retired; /* from descriptors that died with their CPU */
	uint64_t checked_ns;	/* its time enabled, when it was last checked for that */
};

struct counted_event {
	struct event event;
	struct event_plan plan;
	struct perf_event_attr attr;
	bool is_supported;
	VEC(struct counter_cell) cells;
};

struct counting {
	const struct counting_options *options;
	string_vec *warnings;
	VEC(struct counted_event) events;
	u32_vec places; /* the CPUs or threads */
	struct cpu_watch cpu_watch;
	bool is_running;
};

static inline bool counts_cpus(const struct counting *counting)
{
	return counting->options->scope >= SCOPE_CPUS;
}

/* counting.c: opens those of the event's parts that the cell lacks, and that count there. */
MUST_CHECK struct error *cell_open_parts(const struct counting *counting,
					 const struct counted_event *counted,
					 struct counter_cell *cell);
MUST_CHECK struct error *cell_open(const struct counting *counting, struct counted_event *counted,
				   uint32_t place);
void cell_close(struct counter_cell *cell);

/* Since it was opened. False for a pinned event that has lost its counter, which reads as empty. */
bool cell_read(const struct counter_cell *cell, struct reading *total);

/* choose.c: finds out which of the events this machine and this user can count. */
MUST_CHECK struct error *counting_choose_events(struct counting *counting);
