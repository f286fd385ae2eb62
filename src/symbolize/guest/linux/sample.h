/* From a sample of a Linux guest to its frames and its task. */
#pragma once

#include <xprof/stream/waits.h>

#include "frames.h"
#include "kernel.h"

/* For addresses whose own image is not known. */
struct fallback_images {
	struct image modules, elsewhere, programs, gap;
};

/* comm has room for COMM_BYTES, and the context may point to it afterwards. */
void linux_resolve_task(struct linux_kernel *kernel, const struct sample_message *sample,
			char *comm, struct context_def *context);

/* The sample was taken no sooner than earliest. */
void linux_resolve_frames(struct linux_kernel *kernel, struct fallback_images *fallback,
			  const struct sample_message *sample, uint64_t earliest,
			  struct frames *frames);

/* For a thread that is off its CPU. It adds no frame if the kernel's stacks cannot be walked. */
enum wait_kind linux_resolve_sleep(struct linux_kernel *kernel, struct fallback_images *fallback,
				   const struct sample_message *sample, struct frames *frames);
