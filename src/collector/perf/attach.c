#include "perf.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <xprof/io.h>
#include <xprof/map.h>
#include <xprof/parse.h>

#define ALL_TASKS UINT32_MAX /* perf_event_open's -1 */
#define MIN_RING_PAGES 4
#define ATTACH_ATTEMPTS 5

struct plan {
	u32_vec online_cpus;
	u32_vec watched;   /* every thread of the processes concerned: any of them may map a file */
	u32_vec inherited; /* sampled with the threads and children that they start */
	u32_vec alone;
};

static void plan_deinit(struct plan *plan)
{
	vec_deinit(&plan->online_cpus);
	vec_deinit(&plan->watched);
	vec_deinit(&plan->inherited);
	vec_deinit(&plan->alone);
}

/*
 * Adds the tasks' processes, and to lone_threads those tasks whose process is not among the
 * first.
 */
static struct error *add_processes(struct perf_source *perf, const u32_vec *tasks,
				   u32_vec *lone_threads)
{
	const size_t whole = perf->processes.len;

	vec_each(task, tasks) {
		size_t index = 0;
		uint32_t pid = 0;

		TRY(find_process(*task, &pid));
		while (index < perf->processes.len && perf->processes.data[index] != pid)
			index++;
		if (index == perf->processes.len)
			TRY_ALLOC(vec_push(&perf->processes, pid));
		if (lone_threads && index >= whole)
			TRY_ALLOC(vec_push(lone_threads, *task));
	}
	return NULL;
}

static struct error *plan_tasks(struct perf_source *perf, struct plan *plan)
{
	const struct perf_options *options = perf->options;

	plan->watched.len = plan->inherited.len = plan->alone.len = perf->processes.len = 0;
	if (options->system_wide) {
		TRY_ALLOC(vec_push(&plan->watched, ALL_TASKS) && vec_push(&plan->alone, ALL_TASKS));
		return NULL;
	}
	if (follows_command(options)) {
		uint32_t pid = (uint32_t)options->command;

		TRY_ALLOC(vec_push(&plan->watched, pid) && vec_push(&plan->inherited, pid) &&
			  vec_push(&perf->processes, pid));
		return NULL;
	}

	TRY(add_processes(perf, &options->pids, NULL));
	size_t whole = perf->processes.len;

	TRY(add_processes(perf, &options->tids, &plan->alone));
	for (size_t i = 0; i < perf->processes.len; i++) {
		size_t first = plan->watched.len;

		TRY(list_threads(perf->processes.data[i], &plan->watched));
		for (; i < whole && first < plan->watched.len; first++)
			TRY_ALLOC(vec_push(&plan->inherited, plan->watched.data[first]));
	}
	return NULL;
}

void perf_list_cpus(const struct perf_options *options, char *list, size_t size)
{
	/* A task's events can wait on a CPU that is offline, and outlast one that goes. */
	if (!read_line(options->system_wide ? "/sys/devices/system/cpu/online"
					    : "/sys/devices/system/cpu/present",
		       list, size))
		snprintf(list, size, "0-%ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
}

static struct error *plan_cpus(struct perf_source *perf, struct plan *plan)
{
	bool first_time = !perf->cpu_list[0];

	perf_list_cpus(perf->options, perf->cpu_list, sizeof(perf->cpu_list));
	TRY(parse_number_list(perf->cpu_list, INT32_MAX, &plan->online_cpus));
	vec_each(cpu, &perf->options->cpus)
		if (first_time && !has_number(&plan->online_cpus, *cpu))
			return error_new("CPU %u is not online; choose from %s", *cpu,
					 perf->cpu_list);
	return NULL;
}

static struct error *add_descriptor(struct perf_source *perf, struct perf_ring *ring, uint32_t task,
				    bool inherit)
{
	struct perf_counter *counter = ring->counter;
	struct perf_event_attr attr = counter->attr;
	bool news = is_news(perf, counter);
	const struct event_part *part = event_plan_part(&counter->plan, ring->cpu);

	if (!part)
		return NULL;
	attr.type = part->type;
	attr.config = part->config;
	/*
	 * News wakes the collector at once, so that a mapped file is opened while it still
	 * exists.
	 */
	attr.wakeup_watermark = news ? 1 : (uint32_t)(counter->ring_pages * PAGE_BYTES / 4);
	attr.inherit = inherit;

	AUTO_CLOSE int fd = perf_open(&attr, (pid_t)task, (int)ring->cpu);

	if (fd < 0)
		return errno == ESRCH || errno == ENODEV
			       ? NULL
			       : event_explain(&counter->event, &attr, "sample", (pid_t)task,
					       errno);
	if (!ring->control) {
		size_t size = counter->ring_pages * PAGE_BYTES;
		void *mapped =
			mmap(NULL, PAGE_BYTES + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (mapped == MAP_FAILED)
			return error_system(errno == EPERM ? ENOMEM : errno,
					    "cannot map a perf ring");
		ring->control = mapped;
		ring->size = size;
		ring->fd = fd;
	} else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0) {
		return error_system(errno, "cannot share a perf ring");
	}

	struct epoll_event watch = { EPOLLIN, { .u64 = perf->descriptors.len } };

	if (epoll_ctl(perf->epoll, EPOLL_CTL_ADD, fd, &watch) < 0)
		return error_system(errno, "cannot watch a perf ring");
	TRY_ALLOC(vec_push(&perf->descriptors, (struct perf_descriptor){ fd, counter }));
	perf->live_samplers += !news;
	fd = -1;
	return NULL;
}

static struct error *add_ring(struct perf_source *perf, const struct plan *plan,
			      struct perf_counter *counter, uint32_t cpu)
{
	TRY_ALLOC(vec_push(&perf->rings, (struct perf_ring){ .counter = counter, .cpu = cpu }));
	struct perf_ring *ring = &perf->rings.data[perf->rings.len - 1];

	ring->first_descriptor = perf->descriptors.len;
	if (is_news(perf, counter)) {
		vec_each(task, &plan->watched)
			TRY(add_descriptor(perf, ring, *task, *task != ALL_TASKS));
	} else {
		vec_each(task, &plan->inherited)
			TRY(add_descriptor(perf, ring, *task, true));
		vec_each(task, &plan->alone)
			TRY(add_descriptor(perf, ring, *task, false));
	}
	ring->descriptor_count = perf->descriptors.len - ring->first_descriptor;
	perf->rings.len -= !ring->control;
	return NULL;
}

static struct error *add_rings(struct perf_source *perf, const struct plan *plan)
{
	const u32_vec *chosen = &perf->options->cpus;

	vec_each(counter, &perf->counters)
		vec_each(cpu, is_news(perf, counter) || !chosen->len ? &plan->online_cpus : chosen)
			TRY(add_ring(perf, plan, counter, *cpu));
	return NULL;
}

/* A ring that is no larger than the copy of a stack would lose every sample. */
static bool may_halve(const struct perf_counter *counter)
{
	return counter->ring_pages > MIN_RING_PAGES &&
	       counter->ring_pages / 2 * PAGE_BYTES >= 2 * (size_t)counter->attr.sample_stack_user;
}

static bool shrink_rings(struct perf_source *perf)
{
	size_t largest = 0;

	vec_each(counter, &perf->counters)
		if (may_halve(counter))
			largest = MAX(largest, counter->ring_pages);
	vec_each(counter, &perf->counters)
		if (may_halve(counter) && counter->ring_pages == largest)
			counter->ring_pages /= 2;
	return largest > 0;
}

static struct error *add_rings_that_fit(struct perf_source *perf, const struct plan *plan,
					bool *shrunk)
{
	for (;;) {
		struct error *error = add_rings(perf, plan);

		if (!error || error->errnum != ENOMEM)
			return error;
		if (!shrink_rings(perf))
			return error_advise(error, "raise ulimit -l or kernel.perf_event_mlock_kb");
		error_destroy(error);
		perf_detach(perf);
		*shrunk = true;
	}
}

/* A thread started meanwhile may or may not have inherited the events, and nothing tells which. */
static struct error *count_new_threads(const struct perf_source *perf, const struct plan *plan,
				       size_t *count)
{
	CLEANUP(u32_vec_deinit) u32_vec now = { 0 };
	CLEANUP(map_deinit) struct map known = { 0 };

	*count = 0;
	vec_each(tid, &plan->watched)
		TRY_ALLOC(map_put(&known, *tid, 1));
	vec_each(pid, &perf->processes)
		TRY(list_threads(*pid, &now));
	vec_each(tid, &now)
		*count += !map_get(&known, *tid);
	return NULL;
}

struct error *perf_attach(struct perf_source *perf)
{
	CLEANUP(plan_deinit) struct plan plan = { 0 };
	size_t new_threads = 0;
	bool shrunk = false;

	TRY(plan_cpus(perf, &plan));
	for (int attempt = 0; !attempt || (new_threads && attempt < ATTACH_ATTEMPTS); attempt++) {
		perf_detach(perf);
		TRY(plan_tasks(perf, &plan));
		TRY(add_rings_that_fit(perf, &plan, &shrunk));
		TRY(count_new_threads(perf, &plan, &new_threads));
	}
	if (!perf->live_samplers && !perf->options->system_wide)
		return error_new("the tasks to be sampled have ended");
	if (new_threads)
		feed_warn(perf->feed,
			  "%zu threads started while xprof was attaching and may be missing; -a "
			  "sees all",
			  new_threads);
	if (shrunk)
		feed_warn(perf->feed,
			  "the kernel's rings are smaller than usual, so samples are lost "
			  "sooner; raise ulimit -l");
	TRY_ALLOC(vec_reserve(&perf->heap, perf->rings.len));
	return NULL;
}

void perf_detach(struct perf_source *perf)
{
	vec_each(ring, &perf->rings)
		if (ring->control)
			munmap(ring->control, PAGE_BYTES + ring->size);
	vec_each(descriptor, &perf->descriptors)
		close(descriptor->fd);
	vec_each(counter, &perf->counters)
		counter->share = (struct perf_share){ 0 };
	perf->rings.len = perf->descriptors.len = perf->live_samplers = 0;
}
