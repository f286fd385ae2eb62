/* Copies a vCPU's registers, stacks and task from where its guest's plan says that they are. */
#include "capture_snapshot.h"

#include <string.h>

#include "frame_chain.h"

/* Enough to find the caller of a hypercall, which says which it is and whether it is idling. */
#define CALLER_STACK_BYTES 256
#define PROGRAM_STACK_BYTES (32U << 10)

struct stack_copier {
	const struct vcpu_view *view;
	const struct task_copy *task;
	struct stack_copy *copy; /* NULL to read only a byte of each page */
	size_t used;		 /* of its bytes */
};

/* A stack ends at the first page that is not there. Call this in the order of the kinds. */
static void copy_stack(struct stack_copier *copier, enum stack_kind kind, uint64_t address,
		       uint64_t limit)
{
	struct stack_copy *copy = copier->copy;
	uint64_t size = 0;
	uint8_t byte;

	while (size < limit) {
		uint64_t step =
			MIN(limit - size, XEN_PAGE_BYTES - (address + size) % XEN_PAGE_BYTES);

		if (!vcpu_view_read(copier->view, address + size,
				    copy ? copy->bytes + copier->used + size : &byte,
				    copy ? step : sizeof(byte)))
			break;
		size += step;
	}
	if (!copy)
		return;
	copy->ranges[kind] =
		(struct stack_range){ address, (uint32_t)size,
				      size == limit ? CUT_END_OF_COPY : CUT_GUEST_MEMORY };
	copier->used += size;
}

static void copy_kernel_stacks(struct stack_copier *copier, uint64_t sp)
{
	const struct task_copy *task = copier->task;
	uint64_t size = copier->view->plan->stack_bytes;
	uint64_t within = sp - task->stack;

	if (task->snapshot.has_task && within <= size) {
		copy_stack(copier, STACK_OF_KERNEL, sp, size - within);
		return;
	}
	/* Just after a system call, the stack pointer is still the program's. */
	if (is_upper_half(sp) || !copier->view->plan->has_tasks)
		copy_stack(copier, STACK_OF_KERNEL, sp, size);
	if (task->snapshot.has_task && is_upper_half(task->stack))
		copy_stack(copier, STACK_OF_TASK, task->stack, size);
}

static void copy_program_stack(struct stack_copier *copier, uint64_t sp, bool in_kernel)
{
	const struct vcpu_view *view = copier->view;

	if (copier->task->snapshot.mm_id &&
	    (!in_kernel || VIEW_FIELD(view, copier->task->stack + view->plan->user_sp, sp)) &&
	    !is_upper_half(sp))
		copy_stack(copier, STACK_OF_PROGRAM, sp, PROGRAM_STACK_BYTES);
}

void snapshot_prefetch(const struct vcpu_view *view, const struct task_copy *task,
		       const struct vcpu_trail *trail)
{
	struct stack_copier copier = { view, task, NULL, 0 };
	/* Another task's tables are not known yet, and the last one's may have been freed. */
	const bool has_stayed = task->snapshot.task == trail->task;

	if (has_stayed)
		copy_program_stack(&copier, trail->sp, trail->in_kernel);
	if (has_stayed && trail->in_kernel)
		copy_kernel_stacks(&copier, trail->sp);
	else if (task->snapshot.has_task && is_upper_half(task->stack))
		copy_kernel_stacks(&copier, task->stack + view->plan->stack_bytes - 1);
}

static void append_copy(const struct snapshot_order *order, struct task_copy *task,
			struct buffer *out)
{
	const struct registers *registers = order->registers;
	const struct guest_plan *plan = order->view->plan;
	const uint64_t sp = registers->general[host_arch->registers.sp];
	struct stack_copy *copy = (void *)buffer_room(
		out, sizeof(*copy) + 2 * (size_t)plan->stack_bytes + PROGRAM_STACK_BYTES + 8);
	struct stack_copier copier = { order->view, task, copy, 0 };
	struct guest_snapshot *snapshot = &task->snapshot;

	if (!copy)
		return;
	*copy = (struct stack_copy){ .machine = host_arch->elf_machine,
				     .word_size = registers->is_64_bit ? 8 : 4,
				     .ranges[STACK_OF_PROGRAM].why_cut = CUT_GUEST_MEMORY,
				     .ranges[STACK_OF_KERNEL].why_cut = CUT_GUEST_MEMORY };
	memcpy(copy->registers, registers->general, sizeof(copy->registers));
	if (order->stacks)
		copy_program_stack(&copier, sp, registers->in_kernel);
	if (order->stacks && registers->in_kernel)
		copy_kernel_stacks(&copier, sp);
	else if ((registers->in_kernel && snapshot->has_task && !snapshot->tid) ||
		 is_in_hypercall(plan, registers))
		copy_stack(&copier, STACK_OF_KERNEL, sp, CALLER_STACK_BYTES);
	if (order->runs_on)
		task_copy_confirm(task, order->view);

	snapshot->has_modules_stamp &= registers->in_kernel;
	snapshot->syscall_entry = registers->syscall_entry;
	snapshot->banner_hash = order->banner_hash;
	snapshot->wants_stack = order->stacks;
	snapshot->is_pv = !order->view->pages->guest->is_hvm || registers->task_state;
	out->len += sizeof(*copy) + ((copier.used + 7) & ~(size_t)7);
	buffer_append(out, snapshot, sizeof(*snapshot));
}

static bool has_stack_of(const struct snapshot_order *order, const struct task_copy *task)
{
	return task->snapshot.has_task &&
	       order->registers->kernel_sp - task->stack <= order->view->plan->stack_bytes;
}

/* On Arm the CPU's area names the next task a little early, and may be another CPU's. */
static void match_task_to_registers(const struct snapshot_order *order, struct task_copy *task)
{
	const uint64_t current = order->registers->task;

	if (has_stack_of(order, task) || (current && current == task->snapshot.task))
		return;
	*task = (struct task_copy){ 0 };
	if (order->runs_on)
		return;
	task_copy_read_at(task, order->view, current);
	if (!has_stack_of(order, task))
		*task = (struct task_copy){ 0 };
}

uint16_t snapshot_append(const struct snapshot_order *order, struct task_copy *task,
			 struct buffer *out)
{
	struct snapshot_order own = *order;
	struct vcpu_view view = *order->view;
	const bool is_on_paused_cpu = !order->runs_on && !order->is_asleep;
	uint16_t frames = 0;

	if (is_on_paused_cpu)
		task_copy_read(task, order->view);
	if (view.plan->cpu_areas && !order->is_asleep)
		match_task_to_registers(order, task);
	/* Where the CPU cannot hide a program from its kernel, Linux takes its table away. */
	if (view.plan->cpu_areas && is_on_paused_cpu && order->registers->in_kernel)
		vcpu_view_enter_space(&view, task->snapshot.mm + view.plan->mm_root);
	own.view = &view;
	if (is_on_paused_cpu && order->stacks)
		frames = frame_chain_append(&view, order->registers, task, out);
	append_copy(&own, task, out);
	return frames;
}
