/*
 * trace_state [MASK ENABLED]   sets Xen's trace settings if given, and prints them
 * trace_state allocated        prints whether Xen has trace buffers, touching nothing
 * trace_state mask|full        prints the mask, or whether CPU 0's buffer is full, touching nothing
 */
#include <xenctrl.h>

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xen/trace.h>
#include <xenforeignmemory.h>

static xc_interface *xen;

static struct xen_sysctl_tbuf_op control(uint32_t command, uint32_t mask)
{
	struct xen_sysctl call = { .cmd = XEN_SYSCTL_tbuf_op,
				   .interface_version = XEN_SYSCTL_INTERFACE_VERSION,
				   .u.tbuf_op = { .cmd = command, .evt_mask = mask } };

	if (xc_sysctl(xen, &call) < 0)
		err(1, "trace operation %u", command);
	return call.u.tbuf_op;
}

static void *map(xen_pfn_t frame, int protection)
{
	void *page = xenforeignmemory_map(xenforeignmemory_open(NULL, 0), DOMID_XEN, protection, 1,
					  &frame, NULL);

	if (!page)
		err(1, "map");
	return page;
}

int main(int argc, char **argv)
{
	xen = xc_interface_open(NULL, NULL, 0);

	int is_allocated = control(XEN_SYSCTL_TBUFOP_get_info, 0).buffer_mfn != 0;

	if (argc == 2 && strcmp(argv[1], "allocated") == 0)
		return printf("%d\n", is_allocated) < 0;
	if (!is_allocated)
		xc_tbuf_set_size(xen, 128);
	if (argc == 3) {
		control(XEN_SYSCTL_TBUFOP_set_evt_mask, (uint32_t)strtoul(argv[1], NULL, 0));
		control(*argv[2] == '1' ? XEN_SYSCTL_TBUFOP_enable : XEN_SYSCTL_TBUFOP_disable, 0);
	}

	struct xen_sysctl_tbuf_op state = control(XEN_SYSCTL_TBUFOP_get_info, 0);
	const struct t_info *info = map(state.buffer_mfn, PROT_READ);
	const uint32_t *frames = (const uint32_t *)info;

	if (argc == 2 && strcmp(argv[1], "mask") == 0)
		return printf("%#x\n", state.evt_mask) < 0;
	if (argc == 2) {
		const struct t_buf *guests = map(frames[info->mfn_offset[0]], PROT_READ);
		uint32_t size = info->tbuf_size * 4096 - sizeof(*guests);

		return printf("%d\n", (guests->prod + 2 * size - guests->cons) % (2 * size) + 128 >
					      size) < 0;
	}

	/* dom0 runs on CPU 1, where these hypercalls leave records if Xen traces. */
	volatile struct t_buf *own = map(frames[info->mfn_offset[1]], PROT_READ | PROT_WRITE);

	own->cons = own->prod;
	control(XEN_SYSCTL_TBUFOP_set_evt_mask, TRC_ALL);
	control(XEN_SYSCTL_TBUFOP_set_evt_mask, state.evt_mask);
	return printf("%#x %d\n", state.evt_mask, own->cons != own->prod) < 0;
}
