/* Keeps a ring on every CPU, as CPUs come and go. */
#include "perf.h"

#include <string.h>

/* A CPU's events die when it goes offline, and their clocks stand still even once it is back. */
static bool has_died(struct perf_ring *ring)
{
	uint64_t values[4];

	if (read(ring->fd, values, sizeof(values)) <= 0)
		return false;

	bool stands_still = values[1] == ring->enabled_ns;

	ring->enabled_ns = values[1];
	return stands_still;
}

/* One ring speaks for its CPU, as each reading interrupts that. */
static struct error *find_dead_cpus(struct perf_source *perf, struct map *dead)
{
	CLEANUP(map_deinit) struct map asked = { 0 };

	vec_each(ring, &perf->rings) {
		if (!ring->is_cpu_wide || map_get(&asked, ring->cpu))
			continue;
		TRY_ALLOC(map_put(&asked, ring->cpu, 1));
		if (has_died(ring))
			TRY_ALLOC(map_put(dead, ring->cpu, 1));
	}
	return NULL;
}

static void drop_rings(struct perf_source *perf, const struct map *dead)
{
	perf_drain(perf);
	for (size_t i = perf->rings.len; i-- > 0;) {
		struct perf_ring *ring = &perf->rings.data[i];

		if (!ring->is_cpu_wide || !map_get(dead, ring->cpu))
			continue;
		perf_account_lost(perf, ring);
		perf_drop_ring(perf, ring);
	}
}

/* A hybrid CPU's kernel says what kind a core is only while that is online. */
static struct error *renew_plans(struct perf_source *perf)
{
	vec_each(counter, &perf->counters)
		if (event_is_hardware(&counter->event))
			TRY(event_plan_renew(&counter->plan, &counter->event, &counter->attr,
					     perf->options->system_wide));
	return NULL;
}

struct error *perf_follow_cpus(struct perf_source *perf)
{
	CLEANUP(map_deinit) struct map dead = { 0 };
	bool changed = false;
	size_t added = 0;

	if (!cpu_watch_poll(&perf->cpu_watch, &changed))
		return NULL;
	TRY(find_dead_cpus(perf, &dead));
	if (!changed && !dead.len)
		return NULL;
	drop_rings(perf, &dead);
	TRY(renew_plans(perf));

	AUTO_ERROR struct error *error = perf_attach_late(perf, &added);

	if (error)
		feed_note(perf->feed, NOTE(NOTE_CPU_NOT_SAMPLED, .detail = error->message));
	else if (added)
		feed_note(perf->feed, NOTE(NOTE_CPUS_CHANGED));
	return NULL;
}
