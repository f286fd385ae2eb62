/* Copies a vCPU's task and stacks, following its guest's plan without understanding it. */
#pragma once

#include <xprof/base/buffer.h>

#include "registers.h"
#include "task_copy.h"

struct snapshot_order {
	const struct vcpu_view *view;
	const struct registers *registers;
	uint64_t banner_hash;
	bool stacks;
	bool runs_on;	/* the guest is not paused, and the task was read before the registers */
	bool is_asleep; /* the task has been read, and is on no CPU */
};

/*
 * Appends a sample's user_frames, whose number it gives, a stack_copy and a guest_snapshot: a
 * multiple of 8 bytes. Or it marks out as failed. The task is left as the snapshot has it.
 */
uint16_t snapshot_append(const struct snapshot_order *order, struct task_copy *task,
			 struct buffer *out);

/* Where a vCPU was at its last sample. */
struct vcpu_trail {
	struct paging paging;
	uint64_t cpu_area, sp, task;
	bool in_kernel;
	bool is_set;
};

/* Maps the stacks that a snapshot is likely to copy, which is too slow to do within a pause. */
void snapshot_prefetch(const struct vcpu_view *view, const struct task_copy *task,
		       const struct vcpu_trail *trail);

static inline bool is_in_hypercall(const struct guest_plan *plan, const struct registers *registers)
{
	const struct address_range code = { plan->hypercalls_start, plan->hypercalls_end };

	return registers->in_kernel && range_has(code, registers->general[host_arch->registers.ip]);
}
