/* The perf source's state, shared by the files that open, drain and decode its rings. */
#pragma once

#include <linux/perf_event.h>

#include <xprof/collector.h>

/* How much of the time a hardware event has had a counter. The counts are not used. */
struct perf_share {
	struct reading total;  /* at the last look */
	struct reading recent; /* between the last two looks in which it ran */
};

/* One event. The first of a source is a dummy that carries the news of tasks and mappings. */
struct perf_counter {
	struct event event;
	struct perf_event_attr attr;
	struct event_plan plan;
	uint32_t source; /* its id in the feed */
	size_t ring_pages;
	uint64_t lost; /* as its loss records have said */
	struct perf_share share;
	uint64_t head_start_ns; /* what the tasks had run, by the news counter, when this one began
				 */
	bool told_of_sharing;
};

/* One counter on one CPU. The descriptors of all its tasks write here. */
struct perf_ring {
	struct perf_counter *counter;
	uint32_t cpu;
	int fd;
	struct perf_event_mmap_page *control;
	size_t size;
	uint64_t tail, head;
	uint64_t time;	       /* of the record at tail */
	uint64_t overflow_at;  /* if not 0, news after this position may be missing */
	uint64_t enabled_ns;   /* when it was last checked */
	uint64_t throttled_at; /* 0 while it runs */
	size_t first_descriptor, descriptor_count;
	struct perf_share share; /* only when whole CPUs are sampled */
};

struct perf_descriptor {
	int fd;
	struct perf_counter *counter;
};

struct perf_source {
	struct source source;
	const struct perf_options *options;
	struct feed *feed;
	VEC(struct perf_counter) counters;
	VEC(struct perf_ring) rings;
	VEC(struct perf_descriptor) descriptors;
	VEC(struct perf_ring *) heap; /* the rings with records, earliest first */
	void *unwrapped; /* room for a record; on the stack, it would fill each sample of xprof
			    itself */
	int epoll;
	size_t live_samplers; /* descriptors whose tasks have not all ended */
	u32_vec processes;    /* those of -p and -t */
	uint32_t max_stack;
	bool needs_scan; /* the resolver has been told to forget, and /proc has not been read since
			  */
	uint64_t next_scan;
	char cpu_list[1024]; /* those that it is attached to */
	uint64_t next_cpu_check;
	uint64_t next_share_look, share_interval;
};

static inline bool is_news(const struct perf_source *perf, const struct perf_counter *counter)
{
	return counter == perf->counters.data;
}

static inline bool follows_command(const struct perf_options *options)
{
	return !options->system_wide && !options->pids.len && !options->tids.len;
}

/* counters.c: works out what this kernel and this user can count, and announces the sources. */
MUST_CHECK struct error *perf_choose_counters(struct perf_source *perf);
void perf_counters_deinit(struct perf_source *perf);

/* sharing.c: scales the samples of events that take turns on the counters, and says so. */
void perf_begin_shares(struct perf_source *perf);
void perf_look_at_shares(struct perf_source *perf);
void perf_tell_of_shares(struct perf_source *perf);

static inline struct reading perf_recent_share(const struct perf_source *perf,
					       const struct perf_ring *ring)
{
	return perf->options->system_wide ? ring->share.recent : ring->counter->share.recent;
}

/* Gives a copy of the sample, in perf->unwrapped, whose period makes up for the turns missed. */
const struct perf_event_header *perf_scale_sample(struct perf_source *perf,
						  const struct perf_ring *ring,
						  const struct perf_event_header *sample);

/* attach.c: opens every descriptor, disabled, and maps the rings. */
MUST_CHECK struct error *perf_attach(struct perf_source *perf);
void perf_detach(struct perf_source *perf);
void perf_list_cpus(const struct perf_options *options, char *list, size_t size);

/* tasks.c */
bool has_number(const u32_vec *numbers, uint32_t wanted);
MUST_CHECK struct error *find_process(uint32_t tid, uint32_t *pid);

/* decode.c */
void perf_decode(struct perf_source *perf, struct perf_ring *ring,
		 const struct perf_event_header *record);
void perf_lose_news(struct perf_source *perf);

/* scan.c: describes the tasks that exist already. False if the feed had no room for it all. */
bool perf_scan_tasks(struct perf_source *perf);
MUST_CHECK struct error *list_numbered_entries(const char *folder, u32_vec *numbers);
MUST_CHECK struct error *list_threads(uint32_t pid, u32_vec *tids);
