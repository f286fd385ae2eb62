/* Preloaded, it appends a line to $XEN_CALLS for each pause of a domain and each xenoprof call. */
#include <xenctrl.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <xencall.h>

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
	return real(xcall, op, arg1, arg2);
}
