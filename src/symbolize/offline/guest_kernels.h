/* The images of guests' kernels that no one gave, found by a build id that was seen in memory. */
#pragma once

#include "image_files.h"
#include "kernel/kernel_file.h"

/* All zeroes is an empty set. */
struct guest_kernels {
	VEC(struct guest_kernel *) searched;
};

/* *out is NULL if there is none. It lasts as long as the set. */
MUST_CHECK struct error *guest_kernels_find(struct guest_kernels *kernels, struct finder *finder,
					    const struct part *part, uint32_t image,
					    const struct kernel_file **out);
void guest_kernels_deinit(struct guest_kernels *kernels);
