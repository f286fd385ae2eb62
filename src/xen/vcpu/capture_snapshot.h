/* Copies a vCPU's task and stacks, following its guest's plan without understanding it. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/stream/guest_snapshot.h>

#include "registers.h"

struct snapshot_order {
	struct guest_plan plan;
	bool stacks;
};

/* Appends a stack_copy and a guest_snapshot, a multiple of 8 bytes, or marks out as failed. */
void snapshot_append(struct guest_pages *pages, const struct registers *registers,
		     const struct snapshot_order *order, struct buffer *out);
