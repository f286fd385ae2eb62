/* The stacks of a Linux that keeps frame pointers in place of ORC, as Ubuntu's and CentOS 7's do.
 */
#pragma once

#include <xprof/base/map.h>

#include "guest/memory.h"
#include "kallsyms.h"
#include "unwind/walker.h"

struct linux_kernel;

/* All zeroes is a kernel that keeps none. */
struct frame_pointers {
	bool are_kept;
	struct address_range entry_code, probe_code;
	struct map callees; /* by the address that a call returns to */
};

/* Tells from the kernel's code whether it keeps them. */
void frame_pointers_init(struct frame_pointers *chains, struct guest_memory *memory,
			 const struct kallsyms *symbols);
void frame_pointers_deinit(struct frame_pointers *chains);

/* For a frame of the kernel or a module. */
struct orc_rule frame_pointers_rule(struct linux_kernel *kernel, const struct unwinder *unwinder);
