/* Preloaded, it counts a program's hypercalls and its mappings of guests' memory. */
#include "../../test/programs/control_hooks.h"

#include <xenforeignmemory.h>

#include "xen_counts.h"

static atomic_long *counts;

__attribute__((constructor)) static void begin(void)
{
	counts = map_xen_counts();
}

static void before(const struct hypercall *call)
{
	counts[COUNT_HYPERCALLS]++;
	counts[COUNT_PAUSES] += as_domctl(call, XEN_DOMCTL_pausedomain) != NULL;
	counts[COUNT_CONTEXTS] += as_domctl(call, XEN_DOMCTL_getvcpucontext) ||
				  as_domctl(call, XEN_DOMCTL_gethvmcontext_partial);
}

static int after(const struct hypercall *call, int result)
{
	(void)call;
	return result;
}

void *xenforeignmemory_map(xenforeignmemory_handle *fmem, uint32_t dom, int prot, size_t pages,
			   const xen_pfn_t arr[], int err[])
{
	__typeof__(xenforeignmemory_map) *real = dlsym(RTLD_NEXT, "xenforeignmemory_map");

	counts[COUNT_MAPPINGS]++;
	return real(fmem, dom, prot, pages, arr, err);
}
