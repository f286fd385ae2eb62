/* Adds the frames of a host's process to a sample's. The process may be NULL. */
#pragma once

#include "state.h"

/* From the chain of addresses that the kernel has walked. */
void user_stack_add_chain(struct resolver *resolver, const struct process *process,
			  const struct sample_message *sample, struct frames *frames);

void user_stack_unwind(struct resolver *resolver, const struct process *process,
		       const struct sample_message *sample, struct frames *frames);

/* Tells the collector that a thread's stack ends at the unwinder's frame. Any thread may call it.
 */
void user_stack_learn_end(const struct resolver *resolver, uint32_t tid,
			  const struct unwinder *unwinder);
