/* Claims Xen's trace, and sets or restores its event mask. */
#include "settings.h"

#include <errno.h>
#include <string.h>

#include <xprof/base/io.h>

#include "control.h"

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
	struct xen_sysctl call = { .cmd = XEN_SYSCTL_tbuf_op, .u.tbuf_op = *operation };

	if (!xen_sysctl(handles, &call))
		return false;
	*operation = call.u.tbuf_op;
	return true;
}

bool trace_set_events(const struct xen_handles *handles, uint32_t mask)
{
	return trace_control(handles,
			     &(struct xen_sysctl_tbuf_op){ .cmd = XEN_SYSCTL_TBUFOP_set_evt_mask,
							   .evt_mask = mask });
}

bool trace_every_cpu(const struct xen_handles *handles)
{
	AUTO_CALL_PAGE page = call_page_take(handles);
	struct xen_sysctl_tbuf_op operation = {
		.cmd = XEN_SYSCTL_TBUFOP_set_cpu_mask,
		.cpu_mask = { .bitmap.p = page.bytes, .nr_bits = handles->cpu_ids },
	};

	if (!page.bytes)
		return false;
	memset(page.bytes, 0xff, XEN_PAGE_BYTES);
	return trace_control(handles, &operation);
}

bool trace_apply(const struct xen_handles *handles, struct trace_settings settings)
{
	struct xen_sysctl_tbuf_op disable = { .cmd = XEN_SYSCTL_TBUFOP_disable };
	struct xen_sysctl_tbuf_op enable = { .cmd = XEN_SYSCTL_TBUFOP_enable };

	return trace_control(handles, &disable) && trace_set_events(handles, settings.event_mask) &&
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
