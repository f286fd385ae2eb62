/*
 * An inherited event starts a new period in each task, so a task that runs for less has no sample.
 * Once that matters, the event is sampled on whole CPUs instead, and other programs' samples are
 * dropped here. What is missed all the same is reported as unsampled.
 */
#include "perf.h"

#include <sys/ioctl.h>

/* Each task that ends loses up to a period, which matters unless this many samples go with it. */
#define SAMPLES_PER_EXIT 50
#define FEW_TASKS 4
#define CHECK_INTERVAL NS_PER_S
#define REST_FACTOR 200 /* a reading visits every task */

static bool can_miss(const struct perf_source *perf, const struct perf_counter *counter)
{
	return !perf->options->system_wide && !perf->options->tids.len &&
	       !is_sideband(perf, counter) &&
	       (counter->attr.freq || counter->attr.sample_period > 1);
}

void perf_count_exit(struct perf_source *perf)
{
	/* With a frequency, the period is 1 until the event comes faster than that. */
	vec_each(counter, &perf->counters)
		if (!counter->attr.freq || counter->coverage.weight > counter->coverage.samples)
			counter->coverage.debt += SAMPLES_PER_EXIT;
}

/* A clock counts in all modes, whichever it samples. */
static bool count_is_comparable(const struct perf_counter *counter)
{
	const struct event *event = &counter->event;

	return !event_is_clock(event) || !(event->exclude_kernel || event->exclude_user);
}

/* A tracepoint may be hit so often elsewhere that the rings would hold little else. */
void perf_move_to_whole_cpus(struct perf_source *perf, struct perf_counter *counter)
{
	struct perf_coverage *coverage = &counter->coverage;

	if (coverage->has_tried_whole_cpus)
		return;
	coverage->has_tried_whole_cpus = true;
	if (counter->event.type != PERF_TYPE_TRACEPOINT)
		error_destroy(perf_attach_whole_cpus(perf, counter));
	if (!coverage->cpu_wide_since) {
		if (!count_is_comparable(counter))
			feed_note(perf->feed,
				  NOTE(NOTE_EVENT_MISSES_SHORT_TASKS, .name = counter->event.name));
		return;
	}
	coverage->threads_before = perf->threads_seen;
	/* They stay open, to tell when their tasks have ended. */
	vec_each(ring, &perf->rings)
		if (ring->counter == counter && !ring->is_cpu_wide)
			error_destroy(perf_control_ring(perf, ring, PERF_EVENT_IOC_DISABLE));
}

static uint64_t read_count(const struct perf_source *perf, const struct perf_counter *counter)
{
	uint64_t count = 0;

	if (event_is_clock(&counter->event)) {
		count = perf_time_of_tasks(perf, counter);
		return count - MIN(count, counter->head_start_ns);
	}
	vec_each(ring, &perf->rings)
		if (ring->counter == counter && !ring->is_cpu_wide)
			count += perf_read_ring(perf, ring, NULL).count;
	return count;
}

void perf_read_counts(struct perf_source *perf, bool is_last)
{
	uint64_t start = monotonic_ns();

	if (perf->options->system_wide || (!is_last && start < perf->next_count))
		return;
	perf->live_threads = perf_expire_followed(perf, start - MIN(start, CHECK_INTERVAL));
	vec_each(counter, &perf->counters)
		if (can_miss(perf, counter) && count_is_comparable(counter) &&
		    (is_last || perf->threads_seen >= FEW_TASKS))
			counter->coverage.count = read_count(perf, counter);
	perf->next_count = start + MAX(CHECK_INTERVAL, REST_FACTOR * (monotonic_ns() - start));
}

/* Whether the count is above the weights by more than rounding and chance explain. */
static bool is_clearly_short(const struct perf_coverage *coverage, uint64_t missing,
			     uint64_t period)
{
	uint64_t samples = missing / period;

	return missing > coverage->count / SAMPLES_PER_EXIT &&
	       (!coverage->cpu_wide_since || samples >= UINT32_MAX ||
		samples * samples > 9 * coverage->samples);
}

/*
 * The most that can have been missed: a period for each task on each CPU. A clock also counts while
 * a hypervisor has taken the CPU away, which is no time of the tasks'.
 */
static uint64_t most_missing(const struct perf_source *perf, const struct perf_counter *counter,
			     uint64_t period)
{
	const struct perf_coverage *coverage = &counter->coverage;
	size_t threads = coverage->cpu_wide_since ? coverage->threads_before : perf->threads_seen;
	unsigned __int128 most = (unsigned __int128)period * threads;

	if (!event_is_clock(&counter->event) || counter->attr.exclude_kernel ||
	    perf->has_lost_sideband)
		return UINT64_MAX;
	return (uint64_t)MIN(most * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN), UINT64_MAX);
}

/* After a loss of sideband records, samples of whole CPUs may have been dropped in error. */
static enum unsampled_reason reason_for(const struct perf_source *perf,
					const struct perf_counter *counter)
{
	if (perf->has_lost_sideband && counter->coverage.cpu_wide_since)
		return UNSAMPLED_UNEXPLAINED;
	return counter->attr.exclude_kernel && event_is_clock(&counter->event)
		       ? UNSAMPLED_SHORT_TASKS_OR_KERNEL
		       : UNSAMPLED_SHORT_TASKS;
}

static void report_missing(struct perf_source *perf, struct perf_counter *counter, bool is_last)
{
	struct perf_coverage *coverage = &counter->coverage;
	uint64_t period = !counter->attr.freq ? counter->attr.sample_period
			  : coverage->samples ? MAX(coverage->weight / coverage->samples, 1)
					      : 1;
	uint64_t covered = coverage->weight + coverage->lost * period;
	uint64_t missing = coverage->count - MIN(coverage->count, covered);

	if (perf->threads_seen < FEW_TASKS)
		return;
	missing = MIN(missing, most_missing(perf, counter, period));
	if (!is_clearly_short(coverage, missing, period))
		return;
	if (!is_last) {
		perf_move_to_whole_cpus(perf, counter);
		/* A live thread may yet finish the period that it has begun. */
		missing -= MIN(missing, perf->live_threads * period);
	}
	if (missing <= coverage->reported)
		return;
	feed_add_loss(perf->feed, (struct loss){ .source = counter->source,
						 .domain = HOST_DOMAIN,
						 .kind = LOSS_UNSAMPLED,
						 .ns = missing - coverage->reported,
						 .reason = reason_for(perf, counter) });
	coverage->reported = missing;
}

void perf_cover_short_tasks(struct perf_source *perf, bool is_last)
{
	vec_each(counter, &perf->counters) {
		if (!can_miss(perf, counter))
			continue;
		if (counter->coverage.debt >= FEW_TASKS * SAMPLES_PER_EXIT)
			perf_move_to_whole_cpus(perf, counter);
		if (counter->coverage.count)
			report_missing(perf, counter, is_last);
		counter->coverage.count = 0;
	}
}
