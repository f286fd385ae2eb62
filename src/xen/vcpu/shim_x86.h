/* A PV guest under the shim: a Xen of its own, inside a PVH domain, which runs it in ring 3. */
#pragma once

#include "registers.h"

/* Its programs' page tables lack its kernel. Leaves paging as it is if the kernel's are not found.
 */
void shim_reveal_kernel(struct guest_pages *pages, const struct registers *registers,
			struct paging *paging);
