/* Reads a guest's virtual memory, only ever through its own page tables. */
#pragma once

#include "pages.h"

/* If the address is not mapped, *hole is the size of the aligned region that is not. */
bool guest_translate(struct guest_pages *pages, const struct paging *paging, uint64_t address,
		     uint64_t *frame, uint64_t *hole);

bool guest_read(struct guest_pages *pages, const struct paging *paging, uint64_t address, void *to,
		size_t size);

/* Where Linux's code begins, or 0. Only for an architecture that has find_linux. */
uint64_t paging_find_linux(struct guest_pages *pages, const struct paging *paging);

/* Under page-table isolation, swaps the user's root, which hides the kernel, for the kernel's. */
void paging_reveal_kernel(struct guest_pages *pages, struct paging *paging);
