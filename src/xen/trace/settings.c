/* Claims Xen's trace, and sets or restores its event mask. */
#include "settings.h"

#include <errno.h>

#include <xprof/base/io.h>

/* A dying process closes its descriptors one by one. */
#define CLAIM_PATIENCE NS_PER_S

struct error *trace_claim(xenevtchn_handle **out)
{
	xenevtchn_handle *channel = xenevtchn_open(&xen_silence, 0);

	if (!channel)
		return error_advise(error_system(errno, "cannot open Xen's event channels"),
				    "modprobe xen-evtchn");
	if (xenevtchn_bind_virq(channel, VIRQ_TBUF) < 0) {
		struct error *error = error_system(errno, "cannot bind Xen's trace interrupt");

		xenevtchn_close(channel);
		return error->errnum == EEXIST ? error_with_code(ERROR_TRACE_IN_USE, error) : error;
	}
	*out = channel;
	return NULL;
}

bool trace_control(const struct xen_handles *handles, struct xen_sysctl_tbuf_op *operation)
{
	struct xen_sysctl call = { .cmd = XEN_SYSCTL_tbuf_op,
				   .interface_version = XEN_SYSCTL_INTERFACE_VERSION,
				   .u.tbuf_op = *operation };

	if (xc_sysctl(handles->control, &call) < 0)
		return false;
	*operation = call.u.tbuf_op;
	return true;
}

bool trace_apply(const struct xen_handles *handles, struct trace_settings settings)
{
	struct xen_sysctl_tbuf_op disable = { .cmd = XEN_SYSCTL_TBUFOP_disable };
	struct xen_sysctl_tbuf_op enable = { .cmd = XEN_SYSCTL_TBUFOP_enable };

	return trace_control(handles, &disable) &&
	       xc_tbuf_set_evt_mask(handles->control, settings.event_mask) == 0 &&
	       (!settings.enabled || trace_control(handles, &enable));
}

void trace_restore(const struct xen_handles *handles, struct trace_settings settings)
{
	for (uint64_t end = monotonic_ns() + CLAIM_PATIENCE; monotonic_ns() < end;
	     sleep_ns(5 * NS_PER_MS)) {
		xenevtchn_handle *claim;
		AUTO_ERROR struct error *taken = trace_claim(&claim);

		if (!taken) {
			trace_apply(handles, settings);
			xenevtchn_close(claim);
			return;
		}
	}
}
