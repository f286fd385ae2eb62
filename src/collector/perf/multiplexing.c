/*
 * With more events than free counters, the kernel gives each a turn. A sample then stands for its
 * period times enabled over running, as measured over the stretch in which it was taken.
 */
#include "perf.h"

#define FIRST_INTERVAL (10 * NS_PER_MS)
#define LONGEST_INTERVAL (90 * NS_PER_MS) /* so that each regular drain has its own poll */
#define REST_FACTOR 200			  /* a poll interrupts every CPU */

struct reading perf_read_ring(const struct perf_source *perf, const struct perf_ring *ring,
			      uint64_t *lost)
{
	struct reading sum = { 0 };

	for (size_t i = 0; i < ring->descriptor_count; i++) {
		const struct perf_descriptor *descriptor =
			&perf->descriptors.data[ring->first_descriptor + i];
		uint64_t values[4] = { 0 };

		if (descriptor->is_for_symbols || read(descriptor->fd, values, sizeof(values)) <= 0)
			continue;
		sum.count += values[0];
		sum.enabled_ns += values[1];
		sum.running_ns += values[2];
		if (lost)
			*lost += values[3];
	}
	return sum;
}

/* A stretch without a turn has no samples to carry its weight, so it is joined to the next. */
static void advance(struct perf_share *share, struct reading now)
{
	if (now.running_ns <= share->total.running_ns || now.enabled_ns <= share->total.enabled_ns)
		return;
	share->recent = (struct reading){ 0, now.enabled_ns - share->total.enabled_ns,
					  now.running_ns - share->total.running_ns };
	share->total = now;
}

static bool has_ring(const struct perf_source *perf, const struct perf_counter *counter,
		     uint32_t cpu)
{
	const u32_vec *chosen = &perf->options->cpus;

	return (!chosen->len || has_number(chosen, cpu)) && event_plan_part(&counter->plan, cpu);
}

/* The sideband counter never waits for a turn, and follows the same tasks unless -t is given. */
uint64_t perf_time_of_tasks(const struct perf_source *perf, const struct perf_counter *counter)
{
	uint64_t ns = 0;

	vec_each(ring, &perf->rings)
		if (is_sideband(perf, ring->counter) && has_ring(perf, counter, ring->cpu))
			ns += perf_read_ring(perf, ring, NULL).running_ns;
	return ns;
}

/*
 * A task's descriptor for one CPU is enabled while the task runs on any, and the kernel may drop
 * that time when a child ends on another. So it is used only for want of better.
 */
static struct reading read_times(struct perf_source *perf, struct perf_counter *counter)
{
	const struct perf_options *options = perf->options;
	const bool is_cpu_wide = options->system_wide || counter->coverage.cpu_wide_since;
	const bool goes_by_sideband = !is_cpu_wide && !options->tids.len;
	uint64_t tasks_ns = goes_by_sideband ? perf_time_of_tasks(perf, counter) : 0;
	struct reading all = { 0 };

	vec_each(ring, &perf->rings) {
		if (ring->counter != counter || ring->is_cpu_wide != is_cpu_wide)
			continue;

		struct reading its = perf_read_ring(perf, ring, NULL);

		advance(&ring->share, its);
		all.running_ns += its.running_ns;
		all.enabled_ns = is_cpu_wide ? all.enabled_ns + its.enabled_ns
					     : MAX(all.enabled_ns, its.enabled_ns);
	}
	if (goes_by_sideband)
		all.enabled_ns = tasks_ns - MIN(tasks_ns, counter->head_start_ns);
	return all;
}

/* For threads on only some CPUs, time spent on the others looks just like waiting for a counter. */
static bool can_scale(const struct perf_source *perf, const struct perf_counter *counter)
{
	return !perf->options->tids.len || (!perf->options->cpus.len && !counter->plan.is_partial);
}

/* The descriptors are read one after another, so a busy task's times are a little apart. */
static bool is_clearly_multiplexed(struct reading reading)
{
	return reading.running_ns + MAX(reading.enabled_ns / 50, NS_PER_MS / 4) <
	       reading.enabled_ns;
}

static struct reading update(struct perf_source *perf, struct perf_counter *counter)
{
	struct reading all = read_times(perf, counter);

	if (!can_scale(perf, counter))
		return all;
	advance(&counter->share, all);
	if (!is_clearly_multiplexed(all))
		counter->share.recent = (struct reading){ 0 };
	return all;
}

void perf_start_multiplexing(struct perf_source *perf)
{
	vec_each(counter, &perf->counters)
		if ((event_is_hardware(&counter->event) || event_is_clock(&counter->event)) &&
		    !perf->options->system_wide)
			counter->head_start_ns = perf_time_of_tasks(perf, counter);
}

void perf_poll_multiplexing(struct perf_source *perf)
{
	uint64_t start = monotonic_ns();

	if (start < perf->next_share_poll)
		return;
	vec_each(counter, &perf->counters) {
		if (!event_is_hardware(&counter->event))
			continue;

		struct reading all = update(perf, counter);

		/* A long recording may be read, or killed, before the share can be told. */
		if (counter->warned_of_multiplexing || !can_scale(perf, counter) ||
		    all.enabled_ns < NS_PER_S || !is_clearly_multiplexed(all))
			continue;
		counter->warned_of_multiplexing = true;
		feed_note(perf->feed, NOTE(NOTE_EVENT_MULTIPLEXED, .name = counter->event.name));
	}
	perf->share_interval = MIN(MAX(2 * perf->share_interval, FIRST_INTERVAL), LONGEST_INTERVAL);
	perf->next_share_poll =
		start + MAX(perf->share_interval, REST_FACTOR * (monotonic_ns() - start));
}

void perf_warn_of_multiplexing(struct perf_source *perf)
{
	vec_each(counter, &perf->counters) {
		if (!event_is_hardware(&counter->event))
			continue;

		struct reading all = update(perf, counter);
		const char *name = counter->event.name;
		const double share = (double)all.running_ns / (double)MAX(all.enabled_ns, 1);
		const uint64_t percent = (uint64_t)(100 * share + 0.5);

		/* A pinned event that is put off its counter stops for good, and reads as empty. */
		if (counter->event.is_pinned && all.running_ns < counter->share.total.running_ns)
			feed_note(perf->feed, NOTE(NOTE_EVENT_LOST_COUNTER, .name = name));
		else if (!can_scale(perf, counter) && is_clearly_multiplexed(all))
			feed_note(perf->feed, NOTE(NOTE_EVENT_PARTLY_MEASURED, .name = name,
						   .number = percent));
		else if (!all.running_ns && (all.enabled_ns || counter->event.is_pinned))
			feed_note(perf->feed, NOTE(NOTE_EVENT_NOT_MEASURED, .name = name,
						   .detail = counter_holders()));
		else if (is_clearly_multiplexed(all))
			feed_note(perf->feed, NOTE(NOTE_EVENT_SCALED, .name = name,
						   .number = percent, .detail = counter_holders()));
	}
}
