/*
 * Finds a guest's threads by their links, and decides which are read when. The lists change while
 * they are followed, so no place in them is kept: each thread that is read leads to its neighbours.
 * A list gives only one at a time, so the table of pids is read too, to map many at once.
 */
#include "thread_set.h"

#include <xprof/arch/arch.h>

#include "pid_table.h"
#include "prefetch.h"

#define MAX_THREADS (1U << 17)
#define THREADS_PER_BATCH 96
#define ACTIVE_FOR (2 * NS_PER_S)
/* A thread that ends before it is read leads to no others, so all links are read again in turn. */
#define SWEEPS_PER_RELINK 32

void thread_set_init(struct thread_set *set, const struct xen *xen, const struct guest *guest,
		     uint32_t source, struct buffer *message)
{
	*set = (struct thread_set){ .reader = { .feed = xen->feed,
						.source = source,
						.domain = guest->id,
						.message = message } };
	guest_pages_init(&set->pages, xen, guest);
}

static void forget_all(struct thread_set *set)
{
	vec_deinit(&set->all);
	vec_deinit(&set->active);
	vec_deinit(&set->unread);
	map_deinit(&set->places);
	set->places = (struct map){ 0 };
	set->next_active = set->next_unread = set->next_swept = 0;
	set->next_pid = 0;
	set->is_listed = false;
}

void thread_set_deinit(struct thread_set *set)
{
	forget_all(set);
	object_copier_deinit(&set->copier);
	guest_pages_release(&set->pages);
}

/* Valid until a thread is added or removed; NULL if it is not known. */
static struct guest_thread *find(const struct thread_set *set, uint64_t task)
{
	const uint64_t place = map_get(&set->places, task);

	return place ? &set->all.data[place - 1] : NULL;
}

static void add(struct thread_set *set, uint64_t task)
{
	if (is_upper_half(task) && !find(set, task) && set->all.len < MAX_THREADS &&
	    vec_reserve(&set->all, set->all.len + 1) && vec_push(&set->unread, task) &&
	    map_put(&set->places, task, set->all.len + 1))
		set->all.data[set->all.len++] =
			(struct guest_thread){ .task = task, .has_run = set->is_listed };
}

static void remove_thread(struct thread_set *set, struct guest_thread *thread)
{
	const struct guest_thread *last = &set->all.data[set->all.len - 1];
	const uint64_t task = thread->task;

	if (!map_put(&set->places, last->task, (size_t)(thread - set->all.data) + 1))
		return;
	map_remove(&set->places, task);
	*thread = *last;
	set->all.len--;
}

/*
 * Adds both neighbours in a list whose links lie at that offset of each task, but for its head.
 * False if there is none.
 */
static bool add_neighbours(struct thread_set *set, uint64_t link, uint32_t offset, uint64_t head)
{
	uint64_t neighbours[2];

	if (!VIEW_FIELD(&set->reader.view, link, neighbours))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(neighbours); i++)
		if (neighbours[i] != head && is_upper_half(neighbours[i]))
			add(set, neighbours[i] - offset);
	return neighbours[0] != head || neighbours[1] != head;
}

/* Only a process's first thread is in the list of processes. New threads are next to the head. */
static void follow_links(struct thread_set *set, uint64_t task, bool is_first)
{
	const struct thread_plan *plan = &set->plan.threads;
	uint64_t signal;

	if (is_first)
		add_neighbours(set, task + plan->processes, plan->processes, 0);
	if (!VIEW_FIELD(&set->reader.view, task + plan->signal, signal) || !is_upper_half(signal))
		return;

	const uint64_t head = signal + plan->thread_head;

	if (add_neighbours(set, task + plan->threads, plan->threads, head))
		add_neighbours(set, head, plan->threads, head);
}

/* What a visit reads lies between a task's state and the pointer to its process's part. */
static void prefetch_task(struct prefetch *prefetch, const struct thread_set *set, uint64_t task)
{
	const struct thread_plan *plan = &set->plan.threads;
	const uint32_t first = MIN(plan->state, plan->signal),
		       last = MAX(plan->state, plan->signal);

	prefetch_add(prefetch, &set->reader.view, task + first, last - first + sizeof(task));
}

static void activate(struct thread_set *set, struct guest_thread *thread, uint64_t now)
{
	if (thread->active_until || vec_push(&set->active, thread->task))
		thread->active_until = now + ACTIVE_FOR;
}

/*
 * A pass is a sample, which stands for the time since the last. When a sweep finds that a thread
 * has woken, nothing says when, so the old sleep and the new share the time.
 */
static void update(struct thread_set *set, struct guest_thread *thread,
		   const struct switch_state *state, const struct guest_snapshot *task)
{
	const uint64_t now = monotonic_ns();
	const bool is_new = !thread->seen_at || thread->tid != task->tid;
	const bool has_changed = is_new || !thread_has_stayed(&thread->state, state);
	uint64_t ns = is_new ? 0 : now - thread->seen_at;

	if (has_changed && !thread->active_until) {
		ns /= 2;
		thread->owed += thread->is_sent ? ns : 0;
	}
	if (has_changed) {
		thread_settle(thread, &set->reader, now);
		thread->has_run |= thread->seen_at || state->on_cpu;
		thread->is_sent = false;
	}
	thread->state = *state;
	thread->seen_at = now;
	thread->tid = task->tid;
	thread->has_program = is_upper_half(task->mm);
	if (has_changed && (thread->has_run || thread_is_waiting(thread)))
		activate(set, thread, now);
	thread_add_time(thread, &set->reader, ns, now);
}

static void visit(struct thread_set *set, uint64_t task)
{
	const struct vcpu_view *view = &set->reader.view;
	struct guest_thread *thread = find(set, task);
	struct guest_snapshot ids = { 0 };
	struct switch_state state;
	uint64_t stack;

	if (!thread)
		return;
	/* What was a task may be anything by now. */
	if (!switch_state_read(view, task, &state) ||
	    !VIEW_FIELD(view, task + set->plan.tid, ids.tid) ||
	    !VIEW_FIELD(view, task + set->plan.pid, ids.pid) ||
	    !VIEW_FIELD(view, task + set->plan.mm, ids.mm) ||
	    !VIEW_FIELD(view, task + set->plan.stack, stack) || !is_upper_half(stack) ||
	    stack % XEN_PAGE_BYTES || ids.tid > LINUX_PID_LIMIT || ids.pid > LINUX_PID_LIMIT) {
		thread_settle(thread, &set->reader, monotonic_ns());
		remove_thread(set, thread);
		return;
	}
	update(set, thread, &state, &ids);
	follow_links(set, task, ids.pid == ids.tid);
}

bool thread_set_begin(struct thread_set *set, const struct posted_plan *posted)
{
	const struct thread_plan before = set->plan.threads;
	const struct paging kernel = posted->kernel;
	const uint64_t now = monotonic_ns();

	set->plan = posted->plan;
	set->reader.copier = &set->copier;
	set->reader.view = (struct vcpu_view){ &set->pages, &set->plan, kernel, kernel, 0 };
	if (before.first_task != set->plan.threads.first_task)
		forget_all(set);
	if (before.generation != set->plan.threads.generation) {
		vec_each(thread, &set->all) {
			thread_settle(thread, &set->reader, now);
			thread->is_sent = false;
		}
	}
	if (!set->plan.threads.first_task || !kernel.levels)
		return false;
	guest_pages_begin(&set->pages);
	return !set->pages.forbidden;
}

void thread_set_end(struct thread_set *set)
{
	guest_pages_end(&set->pages);
}

bool thread_set_pass(struct thread_set *set, uint64_t deadline)
{
	/* New processes are next to the first task. */
	if (!set->next_active)
		follow_links(set, set->plan.threads.first_task, true);
	while (set->next_active < set->active.len) {
		const uint64_t task = set->active.data[set->next_active];
		const uint64_t now = monotonic_ns();

		visit(set, task);

		struct guest_thread *thread = find(set, task);

		if (thread && thread->active_until > now) {
			set->next_active++;
		} else {
			set->active.data[set->next_active] = set->active.data[--set->active.len];
			if (thread)
				thread->active_until = 0;
		}
		if (now >= deadline && set->next_active < set->active.len)
			return false;
	}
	set->next_active = 0;
	return true;
}

static void add_from_pid_table(struct thread_set *set)
{
	uint64_t tasks[PIDS_PER_LEAF];

	set->next_pid = pid_table_read(&set->reader.view, set->next_pid, tasks);
	for (size_t i = 0; i < ARRAY_LEN(tasks); i++)
		add(set, tasks[i]);
}

static void read_unread(struct thread_set *set)
{
	const size_t count = MIN(set->unread.len - set->next_unread, THREADS_PER_BATCH);
	struct prefetch prefetch = { 0 };

	for (size_t i = 0; i < count; i++)
		prefetch_task(&prefetch, set, set->unread.data[set->next_unread + i]);
	prefetch_run(&prefetch, &set->reader.view);
	for (size_t i = 0; i < count; i++)
		visit(set, set->unread.data[set->next_unread++]);
}

/*
 * Both ends of every list come first, so one process of many threads does not hold up the rest.
 * The table adds no more than a leaf at a time, so a new thread never has many before it.
 */
bool thread_set_discover(struct thread_set *set, uint64_t deadline)
{
	while (set->next_unread < set->unread.len) {
		if (set->next_pid < LINUX_PID_LIMIT &&
		    set->unread.len - set->next_unread < PIDS_PER_LEAF)
			add_from_pid_table(set);
		read_unread(set);
		if (monotonic_ns() >= deadline)
			break;
	}
	if (2 * set->next_unread >= set->unread.len && set->next_unread) {
		set->unread.len -= set->next_unread;
		memmove(set->unread.data, set->unread.data + set->next_unread,
			set->unread.len * sizeof(*set->unread.data));
		set->next_unread = 0;
	}
	set->is_listed |= !set->unread.len && set->all.len;
	return !set->unread.len;
}

static bool has_switched(const struct thread_set *set, const struct guest_thread *thread)
{
	const struct thread_plan *plan = &set->plan.threads;
	uint64_t counts[2];

	return !VIEW_FIELD(&set->reader.view, thread->task + plan->voluntary, counts[0]) ||
	       !VIEW_FIELD(&set->reader.view, thread->task + plan->involuntary, counts[1]) ||
	       counts[0] + counts[1] != thread->state.switches;
}

bool thread_set_sweep(struct thread_set *set)
{
	uint64_t tasks[THREADS_PER_BATCH];
	bool needs_visit[THREADS_PER_BATCH];
	struct prefetch prefetch = { 0 };
	size_t count = 0;

	for (; set->next_swept < set->all.len && count < THREADS_PER_BATCH; set->next_swept++) {
		const struct guest_thread *thread = &set->all.data[set->next_swept];

		if (!thread->seen_at || thread->active_until)
			continue;
		tasks[count] = thread->task;
		needs_visit[count] = (set->next_swept + set->sweeps) % SWEEPS_PER_RELINK == 0 ||
				     thread_is_waiting(thread) != thread->is_sent;
		if (needs_visit[count++])
			prefetch_task(&prefetch, set, thread->task);
		else
			prefetch_add(&prefetch, &set->reader.view,
				     thread->task + set->plan.threads.voluntary,
				     2 * sizeof(uint64_t));
	}
	prefetch_run(&prefetch, &set->reader.view);

	const uint64_t now = monotonic_ns();

	for (size_t i = 0; i < count && !set->pages.forbidden; i++) {
		struct guest_thread *thread = find(set, tasks[i]);

		if (needs_visit[i] || has_switched(set, thread)) {
			visit(set, tasks[i]);
			continue;
		}
		thread_add_time(thread, &set->reader, now - thread->seen_at, now);
		thread->seen_at = now;
	}
	if (set->next_swept < set->all.len)
		return false;
	set->next_swept = 0;
	set->sweeps++;
	return true;
}

void thread_set_skip(struct thread_set *set, uint64_t ns)
{
	vec_each(thread, &set->all)
		thread->seen_at += thread->seen_at ? ns : 0;
}

size_t thread_set_settle(struct thread_set *set)
{
	const uint64_t now = monotonic_ns();
	size_t dormant = 0;

	vec_each(thread, &set->all) {
		thread->owed += thread->is_sent ? now - thread->seen_at : 0;
		thread_settle(thread, &set->reader, now);
		dormant += thread->has_program && !thread->has_run && !thread_is_waiting(thread);
	}
	return dormant;
}
