/* Walks a guest's page tables, which are untrusted and may change during the walk. */
#pragma once

#include <xprof/base/base.h>

/*
 * Xen numbers and maps memory in frames of this size on every architecture, whatever the pages of
 * dom0 or a guest. So it is the unit in which guests are read.
 */
#define XEN_PAGE_BITS 12
#define XEN_PAGE_BYTES (UINT64_C(1) << XEN_PAGE_BITS)

struct paging {
	uint64_t root;	     /* a frame */
	unsigned int levels; /* 0 if they cannot be walked */
};

/* The bytes of a frame, valid until the next call; or NULL. */
typedef const void *map_frame_fn(void *context, uint64_t frame);

struct arch_paging {
	/* If the address is not mapped, *hole is the size of the aligned region that is not. */
	bool (*translate)(map_frame_fn *map, void *context, const struct paging *paging,
			  uint64_t address, uint64_t *frame, uint64_t *hole);

	/* Under page-table isolation, swaps a program's root, which hides the kernel, for its own.
	 */
	void (*reveal_kernel)(map_frame_fn *map, void *context, struct paging *paging);
};
