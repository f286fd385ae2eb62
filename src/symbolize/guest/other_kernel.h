/* Any kernel but a Linux that was read from its memory: a unikernel, a BSD or Windows. */
#pragma once

#include "guest.h"

/* Tells the collector what to copy. If no stack can be walked, none is asked for. */
void other_kernel_update_plan(struct guest_symbols *guest);

/* For a sample in the kernel. */
void other_kernel_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			  struct frames *frames, struct context_def *context);
