/* For a preloaded library: shows it each hypercall made through libxencall, in a multicall too. */
#pragma once

#include <xenctrl.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <xencall.h>

struct hypercall {
	unsigned long number;
	uint64_t arguments[2];
};

static void before(const struct hypercall *call);
/* Only if it succeeded. Returns what the caller is to see. */
static int after(const struct hypercall *call, int result);

static inline struct xen_domctl *as_domctl(const struct hypercall *call, uint32_t command)
{
	struct xen_domctl *domctl = (void *)call->arguments[0];

	return call->number == __HYPERVISOR_domctl && domctl->cmd == command ? domctl : NULL;
}

static inline struct xen_sysctl *as_sysctl(const struct hypercall *call, uint32_t command)
{
	struct xen_sysctl *sysctl = (void *)call->arguments[0];

	return call->number == __HYPERVISOR_sysctl && sysctl->cmd == command ? sysctl : NULL;
}

static int real_xencall2(xencall_handle *xen, unsigned int number, uint64_t first, uint64_t second)
{
	__typeof__(xencall2) *real = dlsym(RTLD_NEXT, "xencall2");

	return real(xen, number, first, second);
}

static int hook_multicall(xencall_handle *xen, multicall_entry_t *entries, uint64_t count)
{
	struct hypercall *calls = calloc(count + 1, sizeof(*calls));

	for (uint64_t i = 0; i < count; i++) {
		calls[i] = (struct hypercall){ entries[i].op,
					       { entries[i].args[0], entries[i].args[1] } };
		before(&calls[i]);
	}

	int result = real_xencall2(xen, __HYPERVISOR_multicall, (uintptr_t)entries, count);

	for (uint64_t i = 0; i < count; i++)
		if ((long)entries[i].result >= 0)
			entries[i].result = (xen_ulong_t)after(&calls[i], (int)entries[i].result);
	free(calls);
	return result;
}

int xencall2(xencall_handle *xcall, unsigned int op, uint64_t arg1, uint64_t arg2)
{
	const struct hypercall call = { op, { arg1, arg2 } };

	if (op == __HYPERVISOR_multicall)
		return hook_multicall(xcall, (void *)arg1, arg2);
	before(&call);

	int result = real_xencall2(xcall, op, arg1, arg2);

	return result < 0 ? result : after(&call, result);
}

int xencall1(xencall_handle *xcall, unsigned int op, uint64_t arg1)
{
	return xencall2(xcall, op, arg1, 0);
}
