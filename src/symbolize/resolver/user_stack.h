/* Adds the frames of a host's process to a sample's. The process may be NULL. */
#pragma once

#include "state.h"

/* From a chain of addresses that the kernel has walked. */
void user_stack_add_chain(struct resolver *resolver, const struct process *process, uint64_t time,
			  const uint64_t *addresses, size_t count, struct frames *frames);

void user_stack_unwind(struct resolver *resolver, const struct process *process, uint64_t time,
		       const struct stack_copy *copy, struct frames *frames);
