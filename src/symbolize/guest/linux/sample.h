/* From a sample of a Linux guest to its frames and its task. */
#pragma once

#include "frames.h"
#include "kernel.h"

/* Images for addresses that cannot be placed. */
struct unplaced_images {
	struct image modules, elsewhere, programs;
};

/* comm has room for COMM_BYTES, and the context may point to it afterwards. */
void linux_resolve_task(struct linux_kernel *kernel, const struct sample_message *sample,
			char *comm, struct context_def *context);

/* The sample was taken no sooner than earliest. */
void linux_resolve_frames(struct linux_kernel *kernel, struct unplaced_images *unplaced,
			  const struct sample_message *sample, uint64_t earliest,
			  struct frames *frames);
