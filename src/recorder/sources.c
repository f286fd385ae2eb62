/* The table of a recording's sources. */
#include "state.h"

#include <xprof/collector/sizes.h>

static bool uses_xen_sources(const struct recorder_options *options)
{
	return options->guests || options->xen.sources;
}

static struct error *add_dom0_clock(struct recorder *recorder)
{
	struct collector *collector = &recorder->collector;

	if (!recorder->options->whole_host)
		return NULL;
	return xen_add_dom0_clock(&collector->feed, recorder->xen, &collector->sources);
}

static struct error *add_backends(struct recorder *recorder)
{
	struct collector *collector = &recorder->collector;

	if (!recorder->options->whole_host)
		return NULL;
	return xen_add_backends(&collector->feed, &collector->sources);
}

static struct error *add_xen(struct recorder *recorder)
{
	if (!uses_xen_sources(recorder->options))
		return NULL;
	return xen_add_sources(recorder->xen, &recorder->collector.sources,
			       &recorder->xenoprof_counts);
}

/*
 * A finer profile of dom0 than of its guests would mostly show the polling, and add to its cost.
 * By default theirs is anything up to the highest, as their load and the budget have it.
 */
static uint64_t default_frequency(const struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;

	if (!options->guests || recorder->xenoprof_counts)
		return DEFAULT_FREQUENCY;
	return options->xen.guest_frequency ?: DEFAULT_POLL_FREQUENCY / 2;
}

/* A count is taken for one of nanoseconds, or of cycles, which come about as fast. */
static uint64_t likely_frequency(const struct recorder *recorder, struct rate rate)
{
	if (rate.count)
		return MIN(NS_PER_S / rate.count + 1, FAST_FREQUENCY);
	return MIN(rate.frequency ?: default_frequency(recorder), FAST_FREQUENCY);
}

uint64_t recorder_plan_perf(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct perf_options *perf = &recorder->perf_options;
	uint64_t frequency = options->events.len ? 0 : likely_frequency(recorder, options->rate);

	*perf = (struct perf_options){ .rate = options->rate,
				       .stacks = options->stacks,
				       .stack_bytes = options->stack_bytes,
				       .system_wide = options->whole_host,
				       .is_beside_guests = options->guests,
				       .off_cpu = options->off_cpu,
				       .cpus = options->cpus,
				       .pids = options->pids,
				       .tids = options->tids,
				       .command = recorder->collector.command.pid,
				       .stack_ends = recorder->stack_ends };
	vec_each(event, &options->events)
		frequency += likely_frequency(recorder, event_rate(event, options->rate));
	frequency += options->off_cpu ? WAIT_STACKS_A_SECOND : 0;
	perf->helpers = helper_threads(perf, frequency, this_machine_size());
	return frequency;
}

/* It gets the events that xenoprof has left. */
static struct error *add_perf(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct collector *collector = &recorder->collector;
	struct perf_options *perf = &recorder->perf_options;
	struct source *source;

	perf->default_frequency = default_frequency(recorder);
	vec_each(event, &options->events)
		if (!recorder->xenoprof_counts || !event_is_hardware(event))
			TRY_ALLOC(vec_push(&perf->events, *event));
	if (!perf->events.len) {
		TRY(events_parse(uses_xen_sources(options) ? "cpu-clock" : "cycles",
				 &perf->events));
		if (recorder->xenoprof_counts) /* the count was meant for its event */
			perf->rate.count = 0;
	}
	TRY(perf_source_create(perf, &collector->feed, &source));
	return source_vec_adopt(&collector->sources, source);
}

/* Each adds its source if the options ask for it. They start in this order, and stop in reverse. */
static struct error *(*const source_table[])(struct recorder *recorder) = {
	add_dom0_clock, add_backends, add_xen, add_perf, notifier_add,
};

struct error *recorder_add_sources(struct recorder *recorder)
{
	for (size_t i = 0; i < ARRAY_LEN(source_table); i++)
		TRY(source_table[i](recorder));
	return NULL;
}
