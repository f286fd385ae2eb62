/* Xen's tracing is one per host, and its settings outlive whoever made them. */
#pragma once

#include "handles.h"

/* After xenctrl.h, which must be the first to include Xen's interface. */
#include <xenevtchn.h>

/* The guardian's file holds one, so its layout is fixed. */
struct trace_settings {
	uint32_t event_mask;
	uint32_t enabled;
};

/*
 * Becomes the one consumer, by binding the interrupt that xentrace and xenbaked bind too. The
 * error is ERROR_TRACE_IN_USE if there is another. Closing the handle ends the claim.
 */
MUST_CHECK struct error *trace_claim(xenevtchn_handle **out);

/* Any of XEN_SYSCTL_TBUFOP_*. False, with errno, on failure. */
bool trace_control(const struct xen_handles *handles, struct xen_sysctl_tbuf_op *operation);
bool trace_set_events(const struct xen_handles *handles, uint32_t mask);
bool trace_every_cpu(const struct xen_handles *handles);

/* The caller has the claim. */
bool trace_apply(const struct xen_handles *handles, struct trace_settings settings);

/* For a consumer that has died. One that has taken its place is left alone. */
void trace_restore(const struct xen_handles *handles, struct trace_settings settings);
