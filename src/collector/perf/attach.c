/* Opens the perf events on tasks or CPUs, and maps their rings. */
#include "perf.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <xprof/arch/host.h>
#include <xprof/base/parse.h>

#define ALL_TASKS UINT32_MAX /* perf_event_open's -1 */
#define MIN_RING_BYTES (16U << 10)
#define ATTACH_ATTEMPTS 5
#define CROWD 128 /* threads */

struct attach_plan {
	u32_vec watched;   /* every thread of the processes concerned: any of them may map a file */
	u32_vec inherited; /* sampled with the threads and children that they start */
	u32_vec alone;
};

static void plan_deinit(struct attach_plan *plan)
{
	vec_deinit(&plan->watched);
	vec_deinit(&plan->inherited);
	vec_deinit(&plan->alone);
}

/* Adds the tasks' processes; and to lone_threads, the tasks whose process was not there yet. */
static struct error *add_processes(struct perf_source *perf, const u32_vec *tasks,
				   u32_vec *lone_threads)
{
	const size_t whole = perf->processes.len;
	CLEANUP(map_deinit) struct map places = { 0 }; /* by pid, an index plus one */

	for (size_t i = 0; i < whole; i++)
		TRY_ALLOC(map_put(&places, perf->processes.data[i], i + 1));
	vec_each(task, tasks) {
		uint32_t pid = 0;

		TRY(find_process(*task, &pid));
		if (!map_get(&places, pid))
			TRY_ALLOC(vec_push(&perf->processes, pid) &&
				  map_put(&places, pid, perf->processes.len));
		if (lone_threads && map_get(&places, pid) > whole)
			TRY_ALLOC(vec_push(lone_threads, *task));
	}
	return NULL;
}

static struct error *plan_tasks(struct perf_source *perf, struct attach_plan *plan)
{
	const struct perf_options *options = perf->options;

	plan->watched.len = plan->inherited.len = plan->alone.len = perf->processes.len = 0;
	if (options->system_wide)
		return NULL;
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

static struct error *plan_cpus(const struct perf_source *perf, bool whole_cpus, u32_vec *cpus)
{
	char list[4096];

	/* A task's events can wait on a CPU that is offline, and outlast one that goes. */
	read_cpu_list(whole_cpus ? "online" : "present", list, sizeof(list));
	TRY(parse_number_list(list, INT32_MAX, cpus));
	vec_each(cpu, &perf->options->cpus)
		if (!perf->is_running && !has_number(cpus, *cpu))
			return error_new("CPU %u is not online; choose from %s", *cpu, list);
	return NULL;
}

static struct error *map_ring(struct perf_ring *ring, int fd)
{
	if (ring->control)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0
			       ? error_system(errno, "cannot share a perf ring")
			       : NULL;

	size_t size = ring->counter->ring_pages * host_page_bytes();
	void *mapped =
		mmap(NULL, host_page_bytes() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		return error_system(errno == EPERM ? ENOMEM : errno, "cannot map a perf ring");
	ring->control = mapped;
	ring->data = (const uint8_t *)mapped + host_page_bytes();
	ring->size = size;
	ring->fd = fd;
	return NULL;
}

/* Takes the descriptor. */
static struct error *keep_descriptor(struct perf_source *perf, struct perf_ring *ring,
				     struct perf_descriptor descriptor)
{
	if (!vec_push(&perf->descriptors, descriptor)) {
		close(descriptor.fd);
		return error_no_memory();
	}
	ring->descriptor_count++;
	return map_ring(ring, descriptor.fd);
}

static struct error *add_descriptor(struct perf_source *perf, struct perf_ring *ring, uint32_t task,
				    bool inherit)
{
	struct perf_counter *counter = ring->counter;
	struct perf_event_attr attr = counter->attr;
	const struct event_part *part = event_plan_part(&counter->plan, ring->cpu);

	if (!part)
		return NULL;
	attr.type = part->type;
	attr.config = part->config;
	attr.wakeup_watermark = perf_wakeup_bytes(perf, counter);
	attr.inherit = inherit;
	if (perf->is_running)
		attr.disabled = attr.enable_on_exec = 0;
	if (counter->coverage.cpu_wide_since && attr.type == PERF_TYPE_SOFTWARE)
		attr.exclude_idle = 1;

	int fd = perf_open(&attr, (pid_t)task, (int)ring->cpu);

	if (fd < 0)
		return errno == ESRCH || errno == ENODEV
			       ? NULL
			       : event_explain(&counter->event, &attr, "sample", (pid_t)task,
					       errno);
	return keep_descriptor(perf, ring, (struct perf_descriptor){ .fd = fd });
}

static bool samples_kernel(const struct perf_source *perf)
{
	vec_each(counter, &perf->counters)
		if (!counter->attr.exclude_kernel)
			return true;
	return false;
}

/*
 * Code that the kernel generates is told of by an event of its own, without sample_id_all: some
 * kernels add the size of those fields to the records of every later listener, which breaks perf.
 * Before Linux 5.1 there is no such event.
 */
static struct error *add_symbol_descriptors(struct perf_source *perf, struct perf_ring *ring,
					    const u32_vec *watched)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.exclude_kernel = 1,
					.ksymbol = 1,
					.use_clockid = 1,
					.clockid = CLOCK_MONOTONIC };
	struct perf_descriptor descriptor = { .fd = perf_open(&attr, -1, (int)ring->cpu),
					      .is_for_symbols = true };

	if (descriptor.fd >= 0)
		return keep_descriptor(perf, ring, descriptor);
	attr.inherit = 1;
	vec_each(task, watched) {
		descriptor.fd = perf_open(&attr, (pid_t)*task, (int)ring->cpu);
		if (descriptor.fd >= 0)
			TRY(keep_descriptor(perf, ring, descriptor));
	}
	return NULL;
}

static struct error *fill_ring(struct perf_source *perf, const struct attach_plan *plan,
			       struct perf_ring *ring)
{
	bool sideband = is_sideband(perf, ring->counter);

	if (ring->is_cpu_wide) {
		TRY(add_descriptor(perf, ring, ALL_TASKS, false));
	} else {
		vec_each(task, sideband ? &plan->watched : &plan->inherited)
			TRY(add_descriptor(perf, ring, *task, true));
		for (size_t i = 0; !sideband && i < plan->alone.len; i++)
			TRY(add_descriptor(perf, ring, plan->alone.data[i], false));
	}
	return sideband && ring->control && samples_kernel(perf)
		       ? add_symbol_descriptors(perf, ring, &plan->watched)
		       : NULL;
}

static bool is_cpu_wide(const struct perf_source *perf, const struct perf_counter *counter)
{
	return perf->options->system_wide || counter->coverage.cpu_wide_since;
}

static struct error *add_ring(struct perf_source *perf, const struct attach_plan *plan,
			      struct perf_counter *counter, uint32_t cpu)
{
	TRY_ALLOC(vec_reserve(&perf->heap, perf->rings.len + 1) &&
		  vec_push(&perf->rings,
			   (struct perf_ring){ .counter = counter,
					       .cpu = cpu,
					       .is_cpu_wide = is_cpu_wide(perf, counter),
					       .time = monotonic_ns(),
					       .first_descriptor = perf->descriptors.len }));

	struct perf_ring *ring = &perf->rings.data[perf->rings.len - 1];
	struct error *error = fill_ring(perf, plan, ring) ?: perf_watch_ring(perf, ring);

	if (error || !ring->control)
		perf_drop_ring(perf, ring);
	return error;
}

/* Adds those that it lacks. */
static struct error *add_rings_of(struct perf_source *perf, const struct attach_plan *plan,
				  struct perf_counter *counter)
{
	const u32_vec *chosen = &perf->options->cpus;
	CLEANUP(u32_vec_deinit) u32_vec cpus = { 0 };
	CLEANUP(map_deinit) struct map has_ring = { 0 };

	TRY(plan_cpus(perf, is_cpu_wide(perf, counter), &cpus));
	for (size_t i = 0; perf->is_running && i < perf->rings.len; i++) {
		const struct perf_ring *ring = &perf->rings.data[i];

		if (ring->counter == counter && ring->is_cpu_wide == is_cpu_wide(perf, counter))
			TRY_ALLOC(map_put(&has_ring, ring->cpu, 1));
	}
	vec_each(cpu, &cpus)
		if (!map_get(&has_ring, *cpu) &&
		    (is_sideband(perf, counter) || counter->role == ROLE_SWITCHES || !chosen->len ||
		     has_number(chosen, *cpu)))
			TRY(add_ring(perf, plan, counter, *cpu));
	return NULL;
}

static struct error *add_rings(struct perf_source *perf, const struct attach_plan *plan)
{
	vec_each(counter, &perf->counters)
		TRY(add_rings_of(perf, plan, counter));
	return NULL;
}

/* A ring that is no larger than the copy of a stack would lose every sample. */
static bool may_halve(const struct perf_counter *counter)
{
	return counter->ring_pages / 2 * host_page_bytes() >=
	       MAX(MIN_RING_BYTES, 2 * (size_t)counter->attr.sample_stack_user);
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

static struct error *add_rings_that_fit(struct perf_source *perf, const struct attach_plan *plan,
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
static struct error *count_new_threads(const struct perf_source *perf,
				       const struct attach_plan *plan, size_t *count)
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
	CLEANUP(plan_deinit) struct attach_plan plan = { 0 };
	size_t new_threads = 0;
	bool shrunk = false;

	for (int attempt = 0; !attempt || (new_threads && attempt < ATTACH_ATTEMPTS); attempt++) {
		perf_detach(perf);
		perf->opened_at = monotonic_ns();
		TRY(plan_tasks(perf, &plan));
		perf->is_crowded = plan.watched.len > CROWD;
		TRY(add_rings_that_fit(perf, &plan, &shrunk));
		TRY(count_new_threads(perf, &plan, &new_threads));
	}
	if (!perf_has_live_tasks(perf) && !perf->options->system_wide)
		return error_new("the tasks to be sampled have ended");
	if (new_threads)
		feed_note(perf->feed, NOTE(NOTE_THREADS_MISSED, .number = new_threads));
	if (shrunk)
		feed_note(perf->feed, NOTE(NOTE_PERF_RINGS_SMALL));
	vec_each(tid, &plan.watched)
		perf_follow(perf, *tid, THREAD_WATCHED);
	vec_each(tid, &plan.alone)
		perf_follow(perf, *tid, THREAD_ALONE);
	vec_each(tid, &plan.inherited)
		perf_follow(perf, *tid, THREAD_INHERITED);
	perf->threads_seen = plan.inherited.len;
	return NULL;
}

struct error *perf_attach_whole_cpus(struct perf_source *perf, struct perf_counter *counter)
{
	const size_t earlier = perf->rings.len;

	counter->coverage.cpu_wide_since = UINT64_MAX;

	struct error *error = add_rings_of(perf, &(struct attach_plan){ 0 }, counter);

	while (error && perf->rings.len > earlier)
		perf_drop_ring(perf, &perf->rings.data[perf->rings.len - 1]);
	counter->coverage.cpu_wide_since = error ? 0 : monotonic_ns();
	if (!error)
		counter->share.total = (struct reading){ 0 };
	return error;
}

struct error *perf_attach_late(struct perf_source *perf, size_t *added)
{
	CLEANUP(plan_deinit) struct attach_plan plan = { 0 };
	const size_t earlier = perf->rings.len;

	TRY(perf_list_followed(perf, THREAD_ALONE, &plan.alone));
	TRY(perf_list_followed(perf, THREAD_INHERITED, &plan.inherited));
	for (enum thread_role role = THREAD_WATCHED; role <= THREAD_INHERITED; role++)
		TRY(perf_list_followed(perf, role, &plan.watched));

	struct error *error = add_rings(perf, &plan);

	*added = perf->rings.len - earlier;
	/* Files may have been mapped on that CPU before it had a ring. */
	if (*added && is_sideband(perf, perf->rings.data[earlier].counter))
		perf_lose_sideband(perf);
	return error;
}

struct error *perf_control_ring(const struct perf_source *perf, const struct perf_ring *ring,
				unsigned long request)
{
	for (size_t i = 0; i < ring->descriptor_count; i++)
		if (ioctl(perf->descriptors.data[ring->first_descriptor + i].fd, request, 0) < 0)
			return error_system(errno, "cannot switch %s on or off",
					    ring->counter->event.name);
	return NULL;
}

/* The other descriptors keep their places, by which their rings know them. */
void perf_drop_ring(struct perf_source *perf, struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, host_page_bytes() + ring->size);
	perf_unwatch_ring(perf, ring);
	for (size_t i = 0; i < ring->descriptor_count; i++)
		close_fd(&perf->descriptors.data[ring->first_descriptor + i].fd);
	*ring = perf->rings.data[--perf->rings.len];
}

void perf_detach(struct perf_source *perf)
{
	while (perf->rings.len)
		perf_drop_ring(perf, &perf->rings.data[perf->rings.len - 1]);
	perf->descriptors.len = 0;
}
