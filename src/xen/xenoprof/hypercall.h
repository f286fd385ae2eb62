/* The xenoprof hypercall, in the one order that is safe. Hold the host-wide lock throughout. */
#pragma once

#include "handles.h"

#include <xen/xenoprof.h>

#define XENOPROF_COUNTER_SLOTS 8

/* One domain's rings, one for each vCPU, in pages that Xen shares. */
struct xenoprof_rings {
	uint8_t *pages;
	size_t page_count;
	size_t count;
	size_t stride;
};

enum xenoprof_state {
	XENOPROF_IS_ABSENT,
	XENOPROF_IS_FREE,
	XENOPROF_IS_IN_USE, /* from a profiler's init to its shutdown, even if it has died */
};

/* It changes nothing, and needs no lock. */
enum xenoprof_state xenoprof_state(const struct xen_handles *handles);

/* Ends whatever session there is, at any stage, whoever began it. No rings may be mapped. */
void xenoprof_reset(const struct xen_handles *handles);

/* There must be no session: Xen would free what its NMI handler is using. */
MUST_CHECK struct error *xenoprof_begin(const struct xen_handles *handles,
					struct xenoprof_init *cpu);

/* dom0 first, then each guest. */
MUST_CHECK struct error *xenoprof_add_domain(const struct xen_handles *handles, uint32_t domid,
					     struct xenoprof_rings *rings);
void xenoprof_unmap(const struct xen_handles *handles, struct xenoprof_rings *rings);

/* Programs every slot, as Xen keeps the settings of earlier sessions, and starts. */
MUST_CHECK struct error *
xenoprof_start(const struct xen_handles *handles,
	       const struct xenoprof_counter slots[XENOPROF_COUNTER_SLOTS]);
void xenoprof_stop(const struct xen_handles *handles);
