/*
 * Preloaded, it makes the real Xen seem another. $XEN_DIFFERS says in what: its "release", which is
 * then 4.99; the version of its "sysctl"; or the size of its "domaininfo".
 */
#include "control_hooks.h"

#include <string.h>

static bool differs(const char *what)
{
	return strcmp(getenv("XEN_DIFFERS") ?: "", what) == 0;
}

static void before(const struct hypercall *call)
{
	if (call->number == __HYPERVISOR_sysctl && differs("sysctl"))
		((struct xen_sysctl *)call->arguments[0])->interface_version++;
}

static int after(const struct hypercall *call, int result)
{
	struct xen_sysctl *list = as_sysctl(call, XEN_SYSCTL_getdomaininfolist);

	if (list && differs("domaininfo"))
		memset(list->u.getdomaininfolist.buffer.p + 1, 0, 8);
	if (call->number == __HYPERVISOR_xen_version && call->arguments[0] == XENVER_version &&
	    differs("release"))
		return 4 << 16 | 99;
	return result;
}
