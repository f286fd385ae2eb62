/* How large a recording's buffers are and how many threads it has, by the machine and the rate. */
#pragma once

#include <xprof/collector/collector.h>

#define FAST_FREQUENCY 50000 /* stands for a rate that is not known */

struct machine_size {
	uint64_t cpus;	      /* that are online */
	uint64_t usable_cpus; /* by xprof's own threads */
	uint64_t memory;      /* in bytes */
};

struct machine_size this_machine_size(void);

/* Of one event on one CPU. A power of two, as are the next. */
size_t perf_ring_pages(const struct perf_options *options, uint64_t frequency,
		       struct machine_size machine);
size_t switch_ring_pages(const struct perf_options *options, struct machine_size machine);

/* Of the ring between the collector and the resolver, which takes memory only for a backlog. */
size_t feed_bytes(const struct perf_options *options, uint64_t frequency,
		  struct machine_size machine);
size_t least_feed_bytes(const struct perf_options *options);

/* For each of the collector and the resolver. */
size_t helper_threads(const struct perf_options *options, uint64_t frequency,
		      struct machine_size machine);
