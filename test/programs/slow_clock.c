/* Preloaded, it makes each vCPU's clock run at half speed. Its domain's clock stays right. */
#include "control_hooks.h"

static void before(const struct hypercall *call)
{
	(void)call;
}

static int after(const struct hypercall *call, int result)
{
	struct xen_domctl *domctl = as_domctl(call, XEN_DOMCTL_getvcpuinfo);

	if (domctl && domctl->domain)
		domctl->u.getvcpuinfo.cpu_time /= 2;
	return result;
}
