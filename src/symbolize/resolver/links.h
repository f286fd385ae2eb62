/*
 * Where a call leaves its address in a register, a function needs no frame record until it makes a
 * call itself, and the kernel's chain of records then lacks its caller. These find that caller.
 */
#pragma once

#include "state.h"

/* Its return address, or 0 if the chain lacks none. */
uint64_t link_missing_in_kernel(struct resolver *resolver, const struct sample_message *sample);
uint64_t link_missing_in_program(struct resolver *resolver, const struct process *process,
				 const struct sample_message *sample);
