/* The samples of the host's table off-cpu. */
#pragma once

#include <xprof/stream/waits.h>

#include "state.h"

/* Adds the kernel's frames, without the scheduler's, and says what they wait for. */
enum wait_kind waits_add_kernel_frames(struct resolver *resolver,
				       const struct sample_message *sample, struct frames *frames);

/* The context's flags for such a sample. */
uint32_t waits_flags(const struct sample_message *sample, enum wait_kind kind);
