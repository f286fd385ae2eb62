/*
 * The least that a sampler of a PV guest's stacks must do: wake, pause it and read vCPU 0's
 * registers, copy the rest of a stack page that stays mapped, and unpause. It weighs nothing, names
 * nothing and has no guardian. usage: bare_poller DOMID HZ; it ends at SIGTERM, between two pauses.
 */
#define XC_WANT_COMPAT_MAP_FOREIGN_API
#include <xenctrl.h>

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <xencall.h>

#define NS_PER_S 1000000000

struct calls {
	multicall_entry_t entries[2];
	struct xen_domctl pause, read, unpause;
	vcpu_guest_context_any_t context;
};

static volatile sig_atomic_t has_ended;
char stack_copy[XC_PAGE_SIZE];

static void end(int number)
{
	has_ended = number;
}

static struct xen_domctl domctl(uint32_t command, domid_t domid)
{
	return (struct xen_domctl){ .cmd = command,
				    .interface_version = XEN_DOMCTL_INTERFACE_VERSION,
				    .domain = domid };
}

static const char *map_stack(domid_t domid)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);
	vcpu_guest_context_any_t context;

	if (!xen || xc_vcpu_getcontext(xen, domid, 0, &context) < 0)
		return NULL;
	return xc_map_foreign_range(
		xen, domid, XC_PAGE_SIZE, PROT_READ,
		xc_translate_foreign_address(xen, domid, 0, context.x64.user_regs.rsp));
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(EXIT_FAILURE, "usage: bare_poller DOMID HZ");

	const domid_t domid = (domid_t)strtoul(argv[1], NULL, 10);
	const long interval = NS_PER_S / strtol(argv[2], NULL, 10);
	const char *stack = map_stack(domid);
	xencall_handle *xen = xencall_open(NULL, 0);
	struct calls *calls = xen ? xencall_alloc_buffer(xen, sizeof(*calls)) : NULL;
	struct timespec due;

	if (!stack || !calls)
		err(EXIT_FAILURE, "cannot reach domain %u", domid);
	calls->pause = domctl(XEN_DOMCTL_pausedomain, domid);
	calls->unpause = domctl(XEN_DOMCTL_unpausedomain, domid);
	calls->read = domctl(XEN_DOMCTL_getvcpucontext, domid);
	calls->read.u.vcpucontext.ctxt.p = &calls->context.c;
	signal(SIGTERM, end);
	for (clock_gettime(CLOCK_MONOTONIC, &due); !has_ended;) {
		calls->entries[0] =
			(multicall_entry_t){ __HYPERVISOR_domctl, 0, { (uintptr_t)&calls->pause } };
		calls->entries[1] =
			(multicall_entry_t){ __HYPERVISOR_domctl, 0, { (uintptr_t)&calls->read } };
		xencall2(xen, __HYPERVISOR_multicall, (uintptr_t)calls->entries, 2);

		const size_t within = calls->context.x64.user_regs.rsp % XC_PAGE_SIZE;

		memcpy(stack_copy, stack + within, XC_PAGE_SIZE - within);
		if (xencall1(xen, __HYPERVISOR_domctl, (uintptr_t)&calls->unpause) < 0)
			err(EXIT_FAILURE, "cannot unpause domain %u", domid);
		due.tv_sec += (due.tv_nsec + interval) / NS_PER_S;
		due.tv_nsec = (due.tv_nsec + interval) % NS_PER_S;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
	return EXIT_SUCCESS;
}
