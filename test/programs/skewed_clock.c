/* Preloaded, it makes every third reading of a vCPU's time come from a clock that is ahead. */
#include "control_hooks.h"

#define AHEAD_NS 10000000000ULL

static void before(const struct hypercall *call)
{
	(void)call;
}

static int after(const struct hypercall *call, int result)
{
	static unsigned int readings;
	struct xen_domctl *domctl = as_domctl(call, XEN_DOMCTL_getvcpuinfo);

	if (domctl && domctl->domain && readings++ % 3 == 0)
		domctl->u.getvcpuinfo.cpu_time += AHEAD_NS;
	return result;
}
