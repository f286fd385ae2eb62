/* The perf source's state, shared by the files that open, drain and decode its rings. */
#pragma once

#include <linux/perf_event.h>

#include <xprof/base/map.h>
#include <xprof/base/workers.h>
#include <xprof/collector/collector.h>
#include <xprof/stream/perf_record.h>

#include "sleepers.h"
#include "tasks.h"

#define LONGEST_TICK (10 * NS_PER_MS) /* of Linux's timer */

/* How much of the time a hardware event has had a counter. The counts are not used. */
struct perf_share {
	struct reading total;  /* at the last poll */
	struct reading recent; /* between the last two polls in which it ran */
};

/* How much of an event's count in the followed tasks its samples stand for. */
struct perf_coverage {
	uint64_t count; /* the kernel's, if it has just been read; or 0 */
	uint64_t weight, samples, lost;
	uint64_t reported;	 /* as unsampled */
	uint64_t debt;		 /* grows with each task that ends, and shrinks with each sample */
	uint64_t cpu_wide_since; /* 0 while each task has its own events */
	size_t threads_before;
	bool has_tried_whole_cpus;
};

enum counter_role {
	ROLE_USUAL,
	ROLE_SWITCHES,	  /* for --off-cpu, records of every switch */
	ROLE_WAIT_STACKS, /* and the stack at each, or each nth */
};

/* How often a ring takes the stacks of waits. */
struct perf_pace {
	uint64_t period;       /* 0 until it has been changed from 1 */
	uint64_t since, taken; /* the last review, and the ring's samples by then */
};

/* One event. A source's first is a dummy for the sideband records: of tasks and mappings. */
struct perf_counter {
	struct event event;
	enum counter_role role;
	struct perf_event_attr attr;
	struct event_plan plan;
	uint32_t source; /* its id in the feed */
	size_t ring_pages;
	/* If not 0, the kernel sends every hit, and a sample is kept for each so much. */
	uint64_t quantum;
	struct perf_coverage coverage;
	struct perf_share share;
	uint64_t head_start_ns; /* the tasks' time, by the sideband counter, when this began */
	bool warned_of_multiplexing;
};

/* One counter on one CPU. The descriptors of all its tasks write here. */
struct perf_ring {
	struct perf_counter *counter;
	uint32_t cpu;
	bool is_cpu_wide;
	bool ended_full; /* it may have lacked room, and has had no record since */
	int fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data; /* the records, on the pages after that */
	size_t size;
	uint64_t tail, head;
	uint64_t time;	       /* of the record at tail, or the earliest that it can have */
	uint64_t overflow_at;  /* if not 0, sideband after this position may be missing */
	uint64_t enabled_ns;   /* when it was last checked */
	uint64_t throttled_at; /* 0 while it runs */
	uint64_t lost;	       /* as its loss records have said */
	uint64_t seen, kept;   /* samples */
	uint64_t remainder;    /* of the counter's quantum */
	size_t first_descriptor, descriptor_count;
	size_t ended_descriptors; /* the one after them is watched for all the rest */
	struct perf_pace pace;
	struct perf_share share; /* only when whole CPUs are sampled */
};

/* Records are multiples of eight bytes, so a word never wraps. */
static inline const void *perf_ring_at(const struct perf_ring *ring, uint64_t position)
{
	return ring->data + (position & (ring->size - 1));
}

struct perf_descriptor {
	int fd;
	bool is_for_symbols;
};

/* What the coarse clock that stamps files showed, no later than time. */
struct file_clock {
	uint64_t stamp, time;
};

struct perf_source {
	struct source source;
	const struct perf_options *options;
	struct feed *feed;
	VEC(struct perf_counter) counters;
	VEC(struct perf_ring) rings;
	VEC(struct perf_descriptor) descriptors;
	VEC(struct perf_ring *) heap; /* the rings with records, earliest first */
	/* Room for a record. On the stack, it would fill each sample of xprof itself. */
	void *unwrapped;
	int epoll;
	struct workers *workers;
	/* Of stacks, into messages that the feed holds back. */
	VEC(struct perf_pending_copy) copies;
	bool is_crowded;     /* so many tasks share each ring that a wake-up would be dear */
	u32_vec processes;   /* those of -p and -t */
	struct map followed; /* threads, by tid; empty when the whole host is sampled */
	size_t threads_seen, live_threads;
	uint64_t next_count;
	uint64_t created; /* by the wall clock */
	uint64_t opened_at;
	struct file_clock file_clock; /* when the last drain began */
	uint64_t clock_offset; /* of our time namespace, which the kernel's records do not have */
	bool in_pid_namespace;
	bool is_running;
	bool was_woken;
	bool has_lost_sideband;
	bool warned_of_damage;
	uint32_t max_stack;
	bool needs_scan; /* the resolver has dropped its mappings, and /proc is yet to be read */
	uint64_t next_scan;
	struct cpu_watch cpu_watch;
	uint64_t next_share_poll, share_interval;
	struct sleepers sleepers;
	uint64_t next_review; /* of the pace of their stacks */
};

static inline bool is_sideband(const struct perf_source *perf, const struct perf_counter *counter)
{
	return counter == perf->counters.data;
}

static inline bool follows_command(const struct perf_options *options)
{
	return !options->system_wide && !options->pids.len && !options->tids.len;
}

static inline struct file_clock file_clock_read(void)
{
	uint64_t stamp = clock_ns(CLOCK_REALTIME_COARSE);

	return (struct file_clock){ stamp, monotonic_ns() };
}

/* counters.c: works out what this kernel and this user can count, and announces the sources. */
MUST_CHECK struct error *perf_choose_counters(struct perf_source *perf);
void perf_counters_deinit(struct perf_source *perf);

/* multiplexing.c: scales the samples of events that take turns on the counters, and says so. */
void perf_start_multiplexing(struct perf_source *perf);
void perf_poll_multiplexing(struct perf_source *perf);
void perf_warn_of_multiplexing(struct perf_source *perf);

/* The sum of its descriptors' readings. lost may be NULL. */
struct reading perf_read_ring(const struct perf_source *perf, const struct perf_ring *ring,
			      uint64_t *lost);

/* How long the followed tasks have run, on the CPUs that the counter is for. */
uint64_t perf_time_of_tasks(const struct perf_source *perf, const struct perf_counter *counter);

static inline struct reading perf_recent_share(const struct perf_ring *ring)
{
	return ring->is_cpu_wide ? ring->share.recent : ring->counter->share.recent;
}

/* attach.c: opens every descriptor, disabled, and maps the rings. */
MUST_CHECK struct error *perf_attach(struct perf_source *perf);
void perf_detach(struct perf_source *perf);

/* These two add rings that are enabled at once. The first adds all of its own, or none. */
MUST_CHECK struct error *perf_attach_whole_cpus(struct perf_source *perf,
						struct perf_counter *counter);
MUST_CHECK struct error *perf_attach_late(struct perf_source *perf, size_t *added);
void perf_drop_ring(struct perf_source *perf, struct perf_ring *ring);
MUST_CHECK struct error *perf_control_ring(const struct perf_source *perf,
					   const struct perf_ring *ring, unsigned long request);

/* wakeups.c */
uint32_t perf_wakeup_bytes(const struct perf_source *perf, const struct perf_counter *counter);
MUST_CHECK struct error *perf_watch_ring(struct perf_source *perf, const struct perf_ring *ring);
void perf_unwatch_ring(struct perf_source *perf, const struct perf_ring *ring);

/* Sets *woken if a ring asked to be drained. */
MUST_CHECK struct error *perf_take_wakeups(struct perf_source *perf, bool *woken);

/* Whether any task that is sampled by itself, or a descendant, may still run. */
bool perf_has_live_tasks(const struct perf_source *perf);

/* hotplug.c */
MUST_CHECK struct error *perf_follow_cpus(struct perf_source *perf);

/* rings.c */
void perf_drain(struct perf_source *perf);

/* decode.c */
void perf_decode(struct perf_source *perf, struct perf_ring *ring,
		 const struct perf_event_header *record);
void perf_lose_sideband(struct perf_source *perf);
void perf_lose_samples(struct perf_source *perf, const struct perf_ring *ring, uint64_t count);

/* Reports the losses that no record has told of yet. */
/* What a ring that is drained and switched off has lost since its last loss record. */
uint64_t perf_last_loss(const struct perf_ring *ring);
void perf_account_lost(struct perf_source *perf, struct perf_ring *ring);

/* Leaves out of its stack what lies beyond the thread's outermost frame. */
void perf_trim_stack(const struct perf_source *perf, struct perf_sample *sample);

/* off_cpu.c. The threads of -p and -t may be asleep from the start. The poll says when it is due.
 */
MUST_CHECK struct error *perf_start_off_cpu(struct perf_source *perf, uint64_t time);
uint64_t perf_poll_off_cpu(struct perf_source *perf);
void perf_take_wait_stack(struct perf_source *perf, struct perf_sample sample);
void perf_take_switch(struct perf_source *perf, const struct perf_ring *ring, uint16_t misc,
		      struct cursor body);

/* Its message, from malloc; or NULL, with the feed's error set. */
struct sample_message *perf_keep_sample(const struct perf_source *perf,
					const struct perf_sample *sample);

/* peek.c. Its context is the perf source. */
peek_fn perf_peek;

/* followed.c */
enum thread_role {
	THREAD_ENDED,
	THREAD_WATCHED,	  /* not sampled, but it may map a file for a thread that is */
	THREAD_ALONE,	  /* sampled */
	THREAD_INHERITED, /* sampled, with the threads and children that it starts */
};

void perf_follow(struct perf_source *perf, uint32_t tid, enum thread_role role);
void perf_follow_record(struct perf_source *perf, const struct task_message *task);
bool perf_follows_sample(struct perf_source *perf, uint32_t tid, uint64_t time, bool in_kernel);
MUST_CHECK struct error *perf_list_followed(const struct perf_source *perf, enum thread_role role,
					    u32_vec *tids);

/* Drops the threads that ended well before now, and returns how many are left. */
size_t perf_expire_followed(struct perf_source *perf, uint64_t now);

/* Makes up from /proc for sideband records that were lost, or not yet asked for. */
MUST_CHECK struct error *perf_refresh_followed(struct perf_source *perf);

/* short_tasks.c. Read the counts before a drain, and compare them with the samples after it. */
void perf_count_exit(struct perf_source *perf);
void perf_read_counts(struct perf_source *perf, bool is_last);
void perf_cover_short_tasks(struct perf_source *perf, bool is_last);

/* Tries, once, to sample whole CPUs instead of each task. */
void perf_move_to_whole_cpus(struct perf_source *perf, struct perf_counter *counter);

/* scan.c: describes the tasks that exist already. False if the feed had no room for it all. */
bool perf_scan_tasks(struct perf_source *perf);
