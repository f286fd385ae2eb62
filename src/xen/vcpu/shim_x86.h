/* A PV guest under the shim: a Xen of its own, inside a PVH domain, which runs it in ring 3. */
#pragma once

#include "registers.h"

/*
 * Swaps a program's page table, which lacks the kernel, for the kernel's. The guest runs on, so
 * this can fail, and succeed with registers that are read anew.
 */
bool shim_reveal_kernel(struct guest_pages *pages, const struct registers *registers,
			struct paging *paging);
