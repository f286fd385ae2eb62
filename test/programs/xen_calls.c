/*
 * Preloaded, it appends a line to $XEN_CALLS for each pause of a domain, each mapping of its memory
 * and each xenoprof call. $XEN_PRETENDS adds what the lab cannot do: "paging", an NMI "storm",
 * or "no-trace".
 */
#include "control_hooks.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <xen/xenoprof.h>
#include <xenforeignmemory.h>

static struct xenoprof_buf *dom0_ring;

static bool pretends(const char *what)
{
	return strcmp(getenv("XEN_PRETENDS") ?: "", what) == 0;
}

static void note(const char *what, unsigned long number)
{
	static int fd = -1;

	if (fd < 0)
		fd = open(getenv("XEN_CALLS") ?: "", O_WRONLY | O_APPEND | O_CREAT, 0644);
	dprintf(fd, "%s %lu\n", what, number);
}

static void before(const struct hypercall *call)
{
	const struct xen_domctl *pause = as_domctl(call, XEN_DOMCTL_pausedomain);

	if (as_sysctl(call, XEN_SYSCTL_tbuf_op) && pretends("no-trace"))
		((struct xen_sysctl *)call->arguments[0])->cmd = UINT16_MAX;
	if (pause)
		note("pause", pause->domain);
	if (call->number != __HYPERVISOR_xenoprof_op)
		return;
	note("xenoprof", call->arguments[0]);
	/* xenoprof counts the NMIs for which its ring has no room. */
	if (call->arguments[0] == XENOPROF_start && pretends("storm"))
		dom0_ring->lost_samples += 100000000;
}

static int after(const struct hypercall *call, int result)
{
	struct xen_sysctl *list = as_sysctl(call, XEN_SYSCTL_getdomaininfolist);
	struct xen_domctl *one = as_domctl(call, XEN_DOMCTL_getdomaininfo);

	for (uint32_t i = 0; list && i < list->u.getdomaininfolist.num_domains; i++)
		list->u.getdomaininfolist.buffer.p[i].paged_pages = pretends("paging");
	if (one)
		one->u.getdomaininfo.paged_pages = pretends("paging");
	return result;
}

void *xenforeignmemory_map(xenforeignmemory_handle *fmem, uint32_t dom, int prot, size_t pages,
			   const xen_pfn_t arr[], int err[])
{
	__typeof__(xenforeignmemory_map) *real = dlsym(RTLD_NEXT, "xenforeignmemory_map");
	void *mapped = real(fmem, dom, prot, pages, arr, err);

	note("map", dom);
	if (dom == DOMID_SELF && !dom0_ring)
		dom0_ring = mapped;
	return mapped;
}
