/* Copies a vCPU's registers, stacks and task from where its guest's plan says that they are. */
#include "capture_snapshot.h"

#include <string.h>

/* Enough to find the caller of a hypercall, which says whether the idle task waits or works. */
#define IDLE_STACK_BYTES 256
#define PROGRAM_STACK_BYTES (32U << 10)

struct vcpu_copier {
	struct guest_pages *pages;
	struct paging paging;
	const struct guest_plan *plan;
	struct guest_snapshot snapshot;
	struct stack_copy *copy;
	uint64_t task_stack; /* 0 if unknown */
	size_t used;	     /* of its bytes */
};

#define READ_FIELD(copier, address, field) \
	guest_read((copier)->pages, &(copier)->paging, address, &(field), sizeof(field))

static void copy_task(struct vcpu_copier *copier, uint64_t cpu_area)
{
	struct guest_snapshot *to = &copier->snapshot;
	const struct guest_plan *plan = copier->plan;
	uint64_t task;

	to->has_task = is_upper_half(cpu_area) &&
		       READ_FIELD(copier, cpu_area + plan->current_task, task) &&
		       is_upper_half(task) && READ_FIELD(copier, task + plan->pid, to->pid) &&
		       READ_FIELD(copier, task + plan->tid, to->tid) &&
		       READ_FIELD(copier, task + plan->comm, to->comm) &&
		       READ_FIELD(copier, task + plan->stack, copier->task_stack) &&
		       READ_FIELD(copier, task + plan->saved_sp, to->saved_sp) &&
		       READ_FIELD(copier, task + plan->mm, to->mm);
	if (!to->has_task || !plan->has_programs || !is_upper_half(to->mm) ||
	    !READ_FIELD(copier, to->mm + plan->mm_id, to->mm_id) ||
	    !READ_FIELD(copier, to->mm + plan->mm_flushes, to->mm_flushes))
		to->mm_id = 0;
}

/* A stack ends at the first page that is not there. Call this in the order of the kinds. */
static void copy_stack(struct vcpu_copier *copier, enum stack_kind kind, uint64_t address,
		       uint64_t limit)
{
	uint64_t size = 0;

	while (size < limit) {
		uint64_t step =
			MIN(limit - size, XEN_PAGE_BYTES - (address + size) % XEN_PAGE_BYTES);

		if (!guest_read(copier->pages, &copier->paging, address + size,
				copier->copy->bytes + copier->used + size, step))
			break;
		size += step;
	}
	copier->copy->ranges[kind] =
		(struct stack_range){ address, (uint32_t)size,
				      size == limit ? CUT_END_OF_COPY : CUT_GUEST_MEMORY };
	copier->used += size;
}

static void copy_kernel_stacks(struct vcpu_copier *copier, uint64_t sp)
{
	uint64_t size = copier->plan->stack_bytes;
	uint64_t within = sp - copier->task_stack;

	if (copier->snapshot.has_task && within <= size) {
		copy_stack(copier, STACK_OF_KERNEL, sp, size - within);
		return;
	}
	/* Just after a system call, the stack pointer is still the program's. */
	if (is_upper_half(sp) || !copier->plan->has_tasks)
		copy_stack(copier, STACK_OF_KERNEL, sp, size);
	if (copier->snapshot.has_task && is_upper_half(copier->task_stack))
		copy_stack(copier, STACK_OF_TASK, copier->task_stack, size);
}

static void copy_program_stack(struct vcpu_copier *copier, uint64_t sp, bool in_kernel)
{
	if (copier->snapshot.mm_id &&
	    (!in_kernel || READ_FIELD(copier, copier->task_stack + copier->plan->user_sp, sp)) &&
	    !is_upper_half(sp))
		copy_stack(copier, STACK_OF_PROGRAM, sp, PROGRAM_STACK_BYTES);
}

void snapshot_append(struct guest_pages *pages, const struct registers *registers,
		     const struct snapshot_order *order, struct buffer *out)
{
	const struct guest_plan *plan = &order->plan;
	const uint64_t sp = registers->general[host_arch->registers.sp];
	struct stack_copy *copy = (void *)buffer_room(
		out, sizeof(*copy) + 2 * (size_t)plan->stack_bytes + PROGRAM_STACK_BYTES + 8);

	if (!copy)
		return;

	struct vcpu_copier copier = { .pages = pages,
				      .paging = registers->paging,
				      .plan = plan,
				      .snapshot = { .syscall_entry = registers->syscall_entry,
						    .wants_stack = order->stacks,
						    .is_pv = !pages->guest->is_hvm },
				      .copy = copy };
	struct guest_snapshot *snapshot = &copier.snapshot;

	*copy = (struct stack_copy){ .machine = host_arch->elf_machine,
				     .word_size = registers->is_64_bit ? 8 : 4,
				     .ranges[STACK_OF_PROGRAM].why_cut = CUT_GUEST_MEMORY,
				     .ranges[STACK_OF_KERNEL].why_cut = CUT_GUEST_MEMORY };
	memcpy(copy->registers, registers->general, sizeof(copy->registers));
	/* The stack that is in use is mapped by the tables that are. */
	if (plan->has_tasks || plan->modules_stamp)
		paging_reveal_kernel(pages, &copier.paging);
	if (plan->has_tasks)
		copy_task(&copier, registers->cpu_area);
	snapshot->has_modules_stamp =
		plan->modules_stamp && registers->in_kernel &&
		READ_FIELD(&copier, plan->modules_stamp, snapshot->modules_stamp);
	if (order->stacks && plan->has_program_files)
		copy_program_stack(&copier, sp, registers->in_kernel);
	if (order->stacks && registers->in_kernel)
		copy_kernel_stacks(&copier, sp);
	else if (registers->in_kernel && snapshot->has_task && !snapshot->tid)
		copy_stack(&copier, STACK_OF_KERNEL, sp, MIN(IDLE_STACK_BYTES, plan->stack_bytes));
	out->len += sizeof(*copy) + ((copier.used + 7) & ~(size_t)7);
	buffer_append(out, snapshot, sizeof(*snapshot));
}
