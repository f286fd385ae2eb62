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
	uint64_t root;	     /* on x86 a frame; on Arm the address of the lower half's table */
	unsigned int levels; /* 0 if they cannot be walked */
	uint8_t page_bits;   /* of the kernel's pages, if the architecture has a choice; or 0 */
	uint64_t upper_root, control; /* on Arm: the address of the upper half's table, and TCR */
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

	/* Puts the table at that physical address in charge of one half, or on x86 of both. */
	void (*set_root)(struct paging *paging, bool is_upper, uint64_t table);

	/* Where Linux's code begins, or 0. NULL if its range is small enough to read through. */
	uint64_t (*find_linux)(map_frame_fn *map, void *context, const struct paging *paging);
};
