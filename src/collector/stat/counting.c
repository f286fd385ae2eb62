/* Opens a counter for each event on each CPU or thread, and reads them. */
#include "state.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include <xprof/base/io.h>
#include <xprof/base/parse.h>

#include "perf/tasks.h"

#define ATTACH_ATTEMPTS 5

static struct error *list_cpus(struct counting *counting)
{
	const u32_vec *chosen = &counting->options->places;
	CLEANUP(u32_vec_deinit) u32_vec online = { 0 };
	char list[4096];

	read_cpu_list("online", list, sizeof(list));
	TRY(parse_number_list(list, INT32_MAX, &online));
	vec_each(cpu, chosen->len ? chosen : &online) {
		if (!has_number(&online, *cpu))
			return error_new("CPU %u is not online; choose from %s", *cpu, list);
		TRY_ALLOC(vec_push(&counting->places, *cpu));
	}
	return NULL;
}

/* Two threads of one process may both be given for it, and it is still counted once. */
static struct error *list_tasks(const struct counting_options *options, bool must_exist,
				u32_vec *threads)
{
	CLEANUP(u32_vec_deinit) u32_vec processes = { 0 };

	threads->len = 0;
	if (options->scope == SCOPE_COMMAND)
		TRY_ALLOC(vec_push(threads, (uint32_t)options->command));
	vec_each(task, &options->places) {
		uint32_t pid = 0;
		AUTO_ERROR struct error *gone = find_process(*task, &pid);

		if (gone && must_exist)
			return TAKE(gone);
		if (options->scope == SCOPE_THREADS)
			TRY_ALLOC(vec_push(threads, *task));
		else if (!gone && !has_number(&processes, pid))
			TRY_ALLOC(vec_push(&processes, pid));
	}
	vec_each(pid, &processes)
		TRY(list_threads(*pid, threads));
	return NULL;
}

/* *fd is -1 if the task has ended, or the CPU has gone. */
static struct error *open_part(const struct counting *counting, const struct counted_event *counted,
			       const struct event_part *part, uint32_t place, int *fd)
{
	const pid_t task = counts_cpus(counting) ? -1 : (pid_t)place;
	struct perf_event_attr attr = counted->attr;

	attr.type = part->type;
	attr.config = part->config;
	if (counting->is_running)
		attr.disabled = attr.enable_on_exec = 0;
	*fd = perf_open(&attr, task, counts_cpus(counting) ? (int)place : -1);
	if (*fd >= 0 || errno == ESRCH || (errno == ENODEV && counting->is_running))
		return NULL;
	return event_explain(&counted->event, &attr, "count", task, errno);
}

/* The parts of one event differ only in the PMU, which a generic event has in its config. */
static uint64_t part_kind(const struct event_part *part)
{
	return part->config ^ (uint64_t)part->type << 48;
}

static bool has_part(const struct counter_cell *cell, const struct event_part *part)
{
	for (size_t i = 0; i < cell->part_count; i++)
		if (cell->kinds[i] == part_kind(part))
			return true;
	return false;
}

struct error *cell_open_parts(const struct counting *counting, const struct counted_event *counted,
			      struct counter_cell *cell)
{
	const struct event_plan *plan = &counted->plan;

	for (const struct event_part *part = plan->parts; part < plan->parts + plan->count;
	     part++) {
		int fd;

		if (has_part(cell, part) || cell->part_count == MAX_EVENT_PARTS ||
		    (counts_cpus(counting) && event_plan_part(plan, cell->place) != part))
			continue;
		TRY(open_part(counting, counted, part, cell->place, &fd));
		if (fd < 0)
			continue;
		cell->fds[cell->fd_count++] = cell->fds[cell->part_count];
		cell->kinds[cell->part_count] = part_kind(part);
		cell->fds[cell->part_count++] = fd;
	}
	return NULL;
}

struct error *cell_open(const struct counting *counting, struct counted_event *counted,
			uint32_t place)
{
	static const struct event_part timekeeper = { PERF_TYPE_SOFTWARE,
						      PERF_COUNT_SW_DUMMY,
						      { 0 } };

	TRY_ALLOC(vec_push(&counted->cells, (struct counter_cell){ .place = place }));

	struct counter_cell *cell = &counted->cells.data[counted->cells.len - 1];

	TRY(cell_open_parts(counting, counted, cell));
	if (cell->fd_count && !counts_cpus(counting) && counted->plan.parts[0].cpus.len) {
		TRY(open_part(counting, counted, &timekeeper, place, &cell->fds[cell->fd_count]));
		cell->fd_count += cell->fds[cell->fd_count] >= 0;
	}
	counted->cells.len -= !cell->fd_count;
	return NULL;
}

void cell_close(struct counter_cell *cell)
{
	while (cell->fd_count)
		close(cell->fds[--cell->fd_count]);
	cell->part_count = 0;
}

static void close_cells(struct counted_event *counted)
{
	vec_each(cell, &counted->cells)
		cell_close(cell);
	vec_deinit(&counted->cells);
}

static struct error *open_cells(struct counting *counting)
{
	vec_each(counted, &counting->events) {
		close_cells(counted);
		for (size_t i = 0; counted->is_supported && i < counting->places.len; i++)
			TRY(cell_open(counting, counted, counting->places.data[i]));
	}
	return NULL;
}

/* A thread started meanwhile may or may not have inherited the counters: so start again. */
static struct error *attach(struct counting *counting)
{
	CLEANUP(u32_vec_deinit) u32_vec now = { 0 };
	size_t new_threads = 1;

	for (int attempt = 0; new_threads && attempt < ATTACH_ATTEMPTS; attempt++) {
		TRY(list_tasks(counting->options, !attempt, &counting->places));
		TRY(open_cells(counting));
		TRY(list_tasks(counting->options, false, &now));
		new_threads = 0;
		vec_each(thread, &now)
			new_threads += !has_number(&counting->places, *thread);
	}
	if (counting_has_ended(counting))
		return error_new("the tasks to be counted have ended");
	if (!new_threads)
		return NULL;
	return add_warning(counting->warnings,
			   "%zu threads started while xprof was attaching and may be missing",
			   new_threads);
}

struct error *counting_create(const struct counting_options *options, string_vec *warnings,
			      struct counting **out)
{
	CLEANUP(counting_destroyp) struct counting *counting = calloc(1, sizeof(*counting));

	TRY_ALLOC(counting);
	counting->options = options;
	counting->warnings = warnings;
	cpu_watch_init(&counting->cpu_watch);
	TRY(counting_choose_events(counting));
	if (counts_cpus(counting)) {
		TRY(list_cpus(counting));
		TRY(open_cells(counting));
	} else {
		TRY(attach(counting));
	}
	*out = TAKE(counting);
	return NULL;
}

void counting_destroy(struct counting *counting)
{
	if (!counting)
		return;
	vec_each(counted, &counting->events) {
		close_cells(counted);
		event_plan_deinit(&counted->plan);
	}
	vec_deinit(&counting->events);
	vec_deinit(&counting->places);
	cpu_watch_deinit(&counting->cpu_watch);
	free(counting);
}

struct error *counting_switch(struct counting *counting, bool on)
{
	counting->is_running = on;
	if (on && counting->options->scope == SCOPE_COMMAND)
		return NULL;
	vec_each(counted, &counting->events)
		vec_each(cell, &counted->cells)
			for (size_t i = 0; i < cell->fd_count; i++)
				if (ioctl(cell->fds[i],
					  on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
					  0) < 0)
					return error_system(errno, "cannot switch %s on or off",
							    counted->event.name);
	return NULL;
}

static uint64_t growth(uint64_t now, uint64_t before)
{
	return now > before ? now - before : 0;
}

bool cell_read(const struct counter_cell *cell, struct reading *total)
{
	*total = cell->retired;
	for (size_t i = 0; i < cell->fd_count; i++) {
		struct reading part;

		if (read(cell->fds[i], &part, sizeof(part)) != sizeof(part))
			return false;
		total->enabled_ns =
			MAX(total->enabled_ns, cell->retired.enabled_ns + part.enabled_ns);
		if (i == cell->part_count)
			break;
		total->count += part.count;
		total->running_ns += part.running_ns;
	}
	return true;
}

static bool read_cell(struct counter_cell *cell, struct reading *since_last)
{
	struct reading now;

	if (!cell_read(cell, &now))
		return false;
	*since_last = (struct reading){ growth(now.count, cell->last.count),
					growth(now.enabled_ns, cell->last.enabled_ns),
					growth(now.running_ns, cell->last.running_ns) };
	cell->last = now;
	return true;
}

static struct error *explain_count(struct counting *counting, const struct counted_event *counted,
				   const struct count *count, bool was_evicted)
{
	const char *name = counted->event.name;

	if (counted->plan.is_partial)
		return add_warning(
			counting->warnings,
			"%s is counted on only one kind of core, and is not scaled to the "
			"others",
			name);
	if (count->state == COUNT_SCALED)
		return add_warning(
			counting->warnings,
			"some counts are estimates, scaled up from the share measured: the "
			"counters were shared with %s",
			counter_holders());
	if (count->state != COUNT_NOT_COUNTED)
		return NULL;
	if (count->enabled_ns || was_evicted)
		return add_warning(counting->warnings, "%s had no counter: they were held by %s",
				   name, counter_holders());
	return counts_cpus(counting)
		       ? NULL
		       : add_warning(counting->warnings,
				     "nothing is counted for a task while it does not run");
}

/* One row from some of an event's cells. */
static struct error *add_row(struct counting *counting, struct counted_event *counted, size_t first,
			     size_t length, count_vec *rows)
{
	AUTO_FREE struct reading *readings = calloc(length + 1, sizeof(*readings));
	struct count count = { .event = &counted->event, .place = NO_NUMBER };
	bool was_evicted = false;

	TRY_ALLOC(readings);
	for (size_t i = 0; i < length; i++)
		was_evicted |= !read_cell(&counted->cells.data[first + i], &readings[i]);
	if (length && counting->options->is_separate)
		count.place = counted->cells.data[first].place;
	count_estimate(readings, was_evicted ? 0 : length,
		       counts_cpus(counting) || !counted->plan.is_partial, &count);
	if (counted->is_supported)
		TRY(explain_count(counting, counted, &count, was_evicted));
	else
		count.state = COUNT_NOT_SUPPORTED;
	TRY_ALLOC(vec_push(rows, count));
	return NULL;
}

struct error *counting_read(struct counting *counting, count_vec *rows)
{
	rows->len = 0;
	vec_each(counted, &counting->events) {
		bool is_separate = counting->options->is_separate && counted->cells.len;

		for (size_t i = 0; i < (is_separate ? counted->cells.len : 1); i++)
			TRY(add_row(counting, counted, i, is_separate ? 1 : counted->cells.len,
				    rows));
	}
	return NULL;
}

static bool is_alive(uint32_t thread)
{
	char path[64], status[512];

	snprintf(path, sizeof(path), "/proc/%u/stat", thread);
	if (!read_line(path, status, sizeof(status)))
		return false;

	const char *name_end = strrchr(status, ')');

	return !name_end || (strncmp(name_end, ") Z", 3) != 0 && strncmp(name_end, ") X", 3) != 0);
}

bool counting_has_ended(const struct counting *counting)
{
	CLEANUP(u32_vec_deinit) u32_vec threads = { 0 };

	if (counts_cpus(counting) || counting->options->scope == SCOPE_COMMAND)
		return false;
	vec_each(task, &counting->options->places)
		if (is_alive(*task))
			return false;

	/* A process outlives its first thread. */
	AUTO_ERROR struct error *error = list_tasks(counting->options, false, &threads);

	vec_each(thread, &threads)
		if (is_alive(*thread))
			return false;
	return !error;
}
