#include "capture_snapshot.h"

#include <string.h>

/* Enough to find the caller of a hypercall, which says whether the idle task waits or works. */
#define IDLE_STACK_BYTES 256

struct copier {
	struct guest_pages *pages;
	struct paging paging;
	const struct guest_plan *plan;
	struct guest_snapshot snapshot;
	uint64_t task_stack; /* 0 if unknown */
	uint8_t *bytes;
	size_t used;
};

static bool in_upper_half(uint64_t address)
{
	return address >> 63;
}

#define READ_FIELD(copier, address, field) \
	guest_read((copier)->pages, &(copier)->paging, address, &(field), sizeof(field))

static void copy_task(struct copier *copier, uint64_t cpu_area)
{
	struct guest_snapshot *to = &copier->snapshot;
	const struct guest_plan *plan = copier->plan;
	uint64_t task;

	to->has_task = in_upper_half(cpu_area) &&
		       READ_FIELD(copier, cpu_area + plan->current_task, task) &&
		       in_upper_half(task) && READ_FIELD(copier, task + plan->pid, to->pid) &&
		       READ_FIELD(copier, task + plan->tid, to->tid) &&
		       READ_FIELD(copier, task + plan->comm, to->comm) &&
		       READ_FIELD(copier, task + plan->stack, copier->task_stack) &&
		       READ_FIELD(copier, task + plan->saved_sp, to->saved_sp) &&
		       READ_FIELD(copier, task + plan->mm, to->mm);
	if (!to->has_task || !plan->has_programs || !in_upper_half(to->mm) ||
	    !READ_FIELD(copier, to->mm + plan->mm_id, to->mm_id) ||
	    !READ_FIELD(copier, to->mm + plan->mm_flushes, to->mm_flushes))
		to->mm_id = 0;
}

/* A stack ends at the first page that is not there. */
static void copy_stack(struct copier *copier, enum snapshot_stack which, uint64_t address,
		       uint64_t limit)
{
	uint64_t size = 0;

	while (size < limit) {
		uint64_t step = MIN(limit - size, PAGE_BYTES - (address + size) % PAGE_BYTES);

		if (!guest_read(copier->pages, &copier->paging, address + size,
				copier->bytes + copier->used + size, step))
			break;
		size += step;
	}
	copier->snapshot.stacks[which] = (struct copied_stack){ address, size };
	copier->used += size;
}

static void copy_kernel_stacks(struct copier *copier, uint64_t sp)
{
	uint64_t size = copier->plan->stack_bytes;
	uint64_t within = sp - copier->task_stack;

	if (copier->snapshot.has_task && within <= size) {
		copy_stack(copier, STACK_IN_USE, sp, size - within);
		return;
	}
	/* Just after a system call, the stack pointer is still the program's. */
	if (in_upper_half(sp) || !copier->plan->has_tasks)
		copy_stack(copier, STACK_IN_USE, sp, size);
	if (copier->snapshot.has_task && in_upper_half(copier->task_stack))
		copy_stack(copier, STACK_OF_TASK, copier->task_stack, size);
}

static void copy_program_stack(struct copier *copier, const struct registers *registers)
{
	uint64_t sp = registers->general[REGISTER_SP];

	if (copier->snapshot.mm_id &&
	    (!registers->in_kernel ||
	     READ_FIELD(copier, copier->task_stack + copier->plan->user_sp, sp)) &&
	    !in_upper_half(sp))
		copy_stack(copier, STACK_OF_PROGRAM, sp, PROGRAM_STACK_BYTES);
}

void snapshot_append(struct guest_pages *pages, const struct registers *registers,
		     const struct snapshot_order *order, struct buffer *out)
{
	const struct guest_plan *plan = &order->plan;
	uint8_t *room =
		buffer_room(out, sizeof(struct guest_snapshot) + 2 * (size_t)plan->stack_bytes +
					 PROGRAM_STACK_BYTES + 8);

	if (!room)
		return;

	struct copier copier = { .pages = pages,
				 .paging = registers->paging,
				 .plan = plan,
				 .snapshot = { .syscall_entry = registers->syscall_entry,
					       .word_size = registers->is_64_bit ? 8 : 4,
					       .wants_stack = order->stacks,
					       .is_pv = !pages->guest->is_hvm },
				 .bytes = room + sizeof(struct guest_snapshot) };
	struct guest_snapshot *snapshot = &copier.snapshot;

	memcpy(snapshot->registers, registers->general, sizeof(snapshot->registers));
	paging_reveal_kernel(pages, &copier.paging);
	if (plan->has_tasks)
		copy_task(&copier, registers->cpu_area);
	snapshot->has_modules_stamp =
		plan->modules_stamp && registers->in_kernel &&
		READ_FIELD(&copier, plan->modules_stamp, snapshot->modules_stamp);
	if (order->stacks && registers->in_kernel)
		copy_kernel_stacks(&copier, registers->general[REGISTER_SP]);
	else if (registers->in_kernel && snapshot->has_task && !snapshot->tid)
		copy_stack(&copier, STACK_IN_USE, registers->general[REGISTER_SP],
			   MIN(IDLE_STACK_BYTES, plan->stack_bytes));
	if (order->stacks && plan->has_program_files)
		copy_program_stack(&copier, registers);
	memcpy(room, snapshot, sizeof(*snapshot));
	out->len += sizeof(*snapshot) + ((copier.used + 7) & ~(size_t)7);
}
