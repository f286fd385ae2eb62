/* All that one run of the recorder holds, in the collector's process. */
#pragma once

#include <xprof/collector/machine.h>
#include <xprof/recorder/recorder.h>

struct recorder {
	const struct recorder_options *options;
	struct recorder_result *result;
	struct error *error; /* the first */

	struct this_machine machine;
	struct ring ring;
	struct stack_ends *stack_ends; /* shared with the resolver */
	struct collector collector;
	struct broker *broker;
	struct recorder_sink *sink;
	pid_t resolver;
	struct resolver_outcome *resolver_outcome; /* shared with it */
	bool has_begun;

	struct perf_options perf_options;
	struct xen_options xen_options;
	struct xen *xen;      /* NULL if the options do not need it */
	bool xenoprof_counts; /* it has the hardware events, and owns the counters */
};

/* Opens Xen if the options need it, and tells the resolver and the broker of the guests. */
MUST_CHECK struct error *recorder_open_xen(struct recorder *recorder);

/* Fills in the perf options but for their events, and returns a CPU's likely samples a second. */
uint64_t recorder_plan_perf(struct recorder *recorder);

/* Gives the collector the sources that the options ask for. */
MUST_CHECK struct error *recorder_add_sources(struct recorder *recorder);

/* The lines of the table in sources.c that have a file of their own. */
MUST_CHECK struct error *notifier_add(struct recorder *recorder);

/* What recorder_store_kcore left with systemd, or -1. Call it once. */
int notifier_take_kcore(void);
