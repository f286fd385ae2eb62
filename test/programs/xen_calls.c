/*
 * Preloaded, it appends a line to $XEN_CALLS for each pause of a domain, each mapping of its memory
 * and each xenoprof call. $XEN_PRETENDS adds what the lab cannot do: "paging" or an NMI "storm".
 */
#include <xenctrl.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xen/xenoprof.h>
#include <xencall.h>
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

int xc_domain_pause(xc_interface *xch, uint32_t domid)
{
	__typeof__(xc_domain_pause) *real = dlsym(RTLD_NEXT, "xc_domain_pause");

	note("pause", domid);
	return real(xch, domid);
}

int xencall2(xencall_handle *xcall, unsigned int op, uint64_t arg1, uint64_t arg2)
{
	__typeof__(xencall2) *real = dlsym(RTLD_NEXT, "xencall2");

	if (op == __HYPERVISOR_xenoprof_op)
		note("xenoprof", arg1);
	/* xenoprof counts the NMIs for which its ring has no room. */
	if (op == __HYPERVISOR_xenoprof_op && arg1 == XENOPROF_start && pretends("storm"))
		dom0_ring->lost_samples += 100000000;
	return real(xcall, op, arg1, arg2);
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

int xc_domain_getinfolist(xc_interface *xch, uint32_t first_domain, unsigned int max_domains,
			  xc_domaininfo_t *info)
{
	__typeof__(xc_domain_getinfolist) *real = dlsym(RTLD_NEXT, "xc_domain_getinfolist");
	int count = real(xch, first_domain, max_domains, info);

	for (int i = 0; i < count; i++)
		info[i].paged_pages = pretends("paging");
	return count;
}
