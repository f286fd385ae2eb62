/* Copies a sleeping thread's stacks once for each sleep, and sends only time while that lasts. */
#include "thread.h"

#include <stdatomic.h>

#include <xprof/stream/waits.h>

#include "vcpu/capture_snapshot.h"

#define PAY_INTERVAL NS_PER_S

/* Linux's states, as they have been since 4.14. */
#define TASK_RUNNING 0
#define TASK_UNINTERRUPTIBLE 2
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400

static bool is_runnable(uint32_t bits)
{
	return bits == TASK_RUNNING || bits == TASK_WAKING;
}

/*
 * Linux counts a switch before it clears on_cpu. So with the counts read both first and last, a
 * thread that ran between two calls shows it in one or the other.
 */
bool switch_state_read(const struct vcpu_view *view, uint64_t task, struct switch_state *state)
{
	const struct thread_plan *plan = &view->plan->threads;
	uint64_t counts[2][2];

	for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
		atomic_thread_fence(memory_order_acquire);
		if (!VIEW_FIELD(view, task + plan->voluntary, counts[i][0]) ||
		    !VIEW_FIELD(view, task + plan->involuntary, counts[i][1]))
			return false;
		atomic_thread_fence(memory_order_acquire);
		if (!i && (!VIEW_FIELD(view, task + plan->state, state->bits) ||
			   !VIEW_FIELD(view, task + plan->on_cpu, state->on_cpu)))
			return false;
	}
	state->switches = counts[1][0] + counts[1][1];
	state->on_cpu |= state->switches != counts[0][0] + counts[0][1];
	return !(state->bits & TASK_DEAD);
}

/* A kernel thread that waits for work is idle, as is a program that has not woken at all. */
bool thread_is_waiting(const struct guest_thread *thread)
{
	const uint32_t bits = thread->state.bits;

	return !thread->state.on_cpu && thread->tid &&
	       (is_runnable(bits) ||
		(bits & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ||
		(thread->has_run && thread->has_program));
}

static void begin_sample(const struct guest_thread *thread, const struct thread_reader *reader,
			 uint64_t weight, uint64_t now)
{
	const struct sample_message sample = { .header = { .type = MESSAGE_SAMPLE, .time = now },
					       .weight = weight,
					       .source = reader->source,
					       .domain = reader->domain,
					       .pid = NO_NUMBER,
					       .tid = thread->tid,
					       .cpu = NO_NUMBER,
					       .vcpu = NO_NUMBER,
					       .mode = MODE_KERNEL,
					       .wait = is_runnable(thread->state.bits)
							       ? WAIT_RUNNABLE
							       : WAIT_NONE,
					       .inner_frames = 1 };

	reader->message->len = 0;
	reader->message->failed = false;
	buffer_append(reader->message, &sample, sizeof(sample));
	buffer_append(reader->message, &(uint64_t){ 0 }, sizeof(uint64_t));
}

static void count_as_unsampled(const struct thread_reader *reader, uint64_t ns)
{
	feed_add_loss(reader->feed, (struct loss){ .source = reader->source,
						   .domain = reader->domain,
						   .kind = LOSS_UNSAMPLED,
						   .ns = ns,
						   .reason = UNSAMPLED_WAITS });
}

static bool read_kernel(void *view, uint64_t address, void *to, size_t size)
{
	return vcpu_view_read(view, address, to, size);
}

/*
 * Where Linux counts no flushes, a mapping names no sample from before it was first seen. One copy
 * for each process is enough to begin with.
 */
static void send_mappings(const struct thread_reader *reader, const struct sample_message *sample)
{
	struct vcpu_view view = reader->view;
	struct object_plan once = view.plan->objects;

	once.at_each_sample = false;

	const struct guest_objects_message *objects =
		object_copier_copy(reader->copier, &once, sample, read_kernel, &view);

	if (objects)
		feed_offer(reader->feed, &objects->header);
}

/* False, with the sample counted as lost, if there is no room for it. */
static bool send_sample(const struct thread_reader *reader, uint8_t flags)
{
	const struct buffer *message = reader->message;

	if (message->failed) {
		feed_loss(reader->feed, reader->source, reader->domain, LOSS_RING_FULL, 1, 0);
		return false;
	}

	struct sample_message *sample = (struct sample_message *)message->data;

	sample->header.size = (uint32_t)message->len;
	sample->flags = flags;
	if (flags && reader->view.plan->objects.at_each_sample)
		send_mappings(reader, sample);

	void *room =
		feed_reserve_sample(reader->feed, reader->source, reader->domain, message->len);

	if (!room)
		return false;
	memcpy(room, sample, message->len);
	feed_commit_quietly(reader->feed, message->len);
	return true;
}

void thread_settle(struct guest_thread *thread, const struct thread_reader *reader, uint64_t now)
{
	if (!thread->owed)
		return;
	begin_sample(thread, reader, thread->owed, now);
	if (!send_sample(reader, 0))
		count_as_unsampled(reader, thread->owed);
	thread->owed = 0;
	thread->paid_at = now;
}

/* Makes the sample. False if the thread has run since its state was read. */
static bool copy_stacks(const struct guest_thread *thread, const struct thread_reader *reader,
			uint64_t ns, uint64_t now)
{
	struct switch_state after;
	struct task_copy task = { 0 };

	task_copy_read_at(&task, &reader->view, thread->task);

	const struct thread_plan *plan = &reader->view.plan->threads;
	struct registers registers = { .in_kernel = true, .is_64_bit = true };
	struct vcpu_view view = reader->view;

	/* Its program's stack is read through that program's own page table. */
	vcpu_view_enter_space(&view, task.snapshot.mm + plan->page_table);
	if (plan->saved_ip)
		task.snapshot.has_task &= VIEW_FIELD(&view, thread->task + plan->saved_ip,
						     registers.general[host_arch->registers.ip]) &&
					  VIEW_FIELD(&view, thread->task + plan->saved_fp,
						     registers.general[host_arch->registers.fp]);
	begin_sample(thread, reader, ns, now);
	registers.general[host_arch->registers.sp] = task.snapshot.saved_sp;
	snapshot_append(
		&(struct snapshot_order){
			.view = &view, .registers = &registers, .stacks = true, .is_asleep = true },
		&task, reader->message);

	return task.snapshot.has_task && task.snapshot.tid == thread->tid &&
	       switch_state_read(&view, thread->task, &after) && !after.on_cpu &&
	       after.switches == thread->state.switches;
}

/*
 * A copy that has to map its pages is slow, and a second is not. That is as if the sample had been
 * taken a moment later, when a thread that had stayed would have given the same one.
 */
static void send_stacks(struct guest_thread *thread, const struct thread_reader *reader,
			uint64_t ns, uint64_t now)
{
	bool has_stayed = copy_stacks(thread, reader, ns, now);
	struct switch_state state;

	if (!has_stayed && thread->active_until &&
	    switch_state_read(&reader->view, thread->task, &state)) {
		thread->has_run |= !thread_has_stayed(&thread->state, &state);
		thread->state = state;
		if (!thread_is_waiting(thread))
			return;
		has_stayed = copy_stacks(thread, reader, ns, now);
	}
	thread->is_sent =
		has_stayed && send_sample(reader, SAMPLE_HAS_STACK_COPY | SAMPLE_HAS_SNAPSHOT);
	if (!thread->is_sent)
		count_as_unsampled(reader, ns);
	thread->paid_at = now;
}

void thread_add_time(struct guest_thread *thread, const struct thread_reader *reader, uint64_t ns,
		     uint64_t now)
{
	if (!ns || !thread_is_waiting(thread))
		return;
	if (!thread->is_sent) {
		send_stacks(thread, reader, ns, now);
		return;
	}
	thread->owed += ns;
	if (now - thread->paid_at >= PAY_INTERVAL)
		thread_settle(thread, reader, now);
}
