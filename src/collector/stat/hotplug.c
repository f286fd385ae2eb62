/* Keeps a counter on every CPU, and on every kind of core, as CPUs come and go. */
#include "state.h"

#include <xprof/base/map.h>
#include <xprof/base/parse.h>

#include "perf/tasks.h"

enum cpu_state {
	CPU_ALIVE = 1,
	CPU_DIED,
};

/* A CPU's events die when it goes offline, and their clocks stand still even once it is back. */
static enum cpu_state examine(struct counter_cell *cell)
{
	struct reading now;

	if (!cell_read(cell, &now))
		return CPU_ALIVE;

	bool stands_still = now.enabled_ns == cell->checked_ns;

	cell->checked_ns = now.enabled_ns;
	return stands_still ? CPU_DIED : CPU_ALIVE;
}

/* One cell speaks for its CPU, as each reading interrupts that. */
static struct error *retire_dead(struct counted_event *counted, struct map *states)
{
	vec_each(cell, &counted->cells) {
		struct reading total;

		if (!cell->fd_count)
			continue;
		if (!map_get(states, cell->place))
			TRY_ALLOC(map_put(states, cell->place, examine(cell)));
		if (map_get(states, cell->place) != CPU_DIED)
			continue;
		cell->retired = cell_read(cell, &total) ? total : cell->last;
		cell_close(cell);
	}
	return NULL;
}

static int compare_places(const void *a, const void *b)
{
	uint32_t left = ((const struct counter_cell *)a)->place,
		 right = ((const struct counter_cell *)b)->place;

	return (left > right) - (left < right);
}

static struct error *cover_cpus(struct counting *counting, struct counted_event *counted,
				const u32_vec *online, bool *added)
{
	const u32_vec *chosen = &counting->options->places;
	CLEANUP(map_deinit) struct map has_cell = { 0 };
	const size_t earlier = counted->cells.len;

	vec_each(cell, &counted->cells) {
		TRY_ALLOC(map_put(&has_cell, cell->place, 1));
		if (cell->fd_count || !has_number(online, cell->place))
			continue;
		TRY(cell_open_parts(counting, counted, cell));
		*added |= cell->fd_count > 0;
	}
	vec_each(cpu, online)
		if (!map_get(&has_cell, *cpu) && (!chosen->len || has_number(chosen, *cpu)))
			TRY(cell_open(counting, counted, *cpu));
	if (counted->cells.len > earlier) {
		*added = true;
		qsort(counted->cells.data, counted->cells.len, sizeof(struct counter_cell),
		      compare_places);
	}
	return NULL;
}

static struct error *follow(struct counting *counting, bool changed, bool *added)
{
	CLEANUP(u32_vec_deinit) u32_vec online = { 0 };
	CLEANUP(map_deinit) struct map states = { 0 };
	char list[4096];

	read_cpu_list("online", list, sizeof(list));
	TRY(parse_number_list(list, INT32_MAX, &online));
	vec_each(counted, &counting->events) {
		/* The kernel itself moves a chip's counters to another of its CPUs. */
		if (!counted->is_supported || counted->plan.is_per_chip)
			continue;
		if (changed && event_is_hardware(&counted->event))
			TRY(event_plan_renew(&counted->plan, &counted->event, &counted->attr,
					     counts_cpus(counting)));
		if (counts_cpus(counting)) {
			TRY(retire_dead(counted, &states));
			TRY(cover_cpus(counting, counted, &online, added));
		} else if (changed) {
			vec_each(cell, &counted->cells)
				TRY(cell_open_parts(counting, counted, cell));
		}
	}
	return NULL;
}

struct error *counting_follow_cpus(struct counting *counting)
{
	bool changed, added = false;

	if (!cpu_watch_poll(&counting->cpu_watch, &changed))
		return NULL;

	AUTO_ERROR struct error *error = follow(counting, changed, &added);

	if (error)
		return add_warning(counting->warnings, "a CPU that came online is not counted: %s",
				   error->message);
	return added ? add_warning(counting->warnings, "CPUs came or went; one that came was not "
						       "counted for its first moments")
		     : NULL;
}
