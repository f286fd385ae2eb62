/* Makes one hypercall for ever, through Xen's library: it asks for the host's highest frame. */
#include <stddef.h>
#include <stdint.h>

#include <xen/xen.h>

#include <xen/memory.h>
#include <xencall.h>

int main(void)
{
	xencall_handle *xen = xencall_open(NULL, 0);

	while (xen && xencall2(xen, __HYPERVISOR_memory_op, XENMEM_maximum_ram_page, 0) > 0)
		continue;
	return 1;
}
