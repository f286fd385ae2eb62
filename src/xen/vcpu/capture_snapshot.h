/* Copies a paused vCPU's task and stacks, following its guest's plan without understanding it. */
#pragma once

#include <xprof/base/buffer.h>

#include "registers.h"

struct snapshot_order {
	struct guest_plan plan;
	bool stacks;
};

/* Appends a struct guest_snapshot and its bytes, a multiple of 8 in all, or marks out as failed. */
void snapshot_append(struct guest_pages *pages, const struct registers *registers,
		     const struct snapshot_order *order, struct buffer *out);
