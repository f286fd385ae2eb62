/* The PVH platform, on the lab's AMD CPU. Interrupts stay off, so there are no handlers. */
#include "guest.h"

#include <xen/arch-x86/hvm/start_info.h>
#include <xen/hvm/hvm_op.h>
#include <xen/hvm/params.h>

long hypercall(unsigned long number, unsigned long a, unsigned long b, unsigned long c)
{
	/* In memory, so that the compiler keeps a frame for this leaf. */
	volatile unsigned long result = number;

	__asm__ volatile("vmmcall" : "+a"(result), "+D"(a), "+S"(b), "+d"(c) : : "memory");
	return (long)result;
}

static uint64_t parameter(uint32_t index)
{
	struct xen_hvm_param request = { .domid = DOMID_SELF, .index = index };

	hypercall(__HYPERVISOR_hvm_op, HVMOP_get_param, (uintptr_t)&request, 0);
	return request.value;
}

const char *platform_init(const void *boot_info)
{
	const struct hvm_start_info *start_info = boot_info;

	console_init((void *)(parameter(HVM_PARAM_CONSOLE_PFN) << PAGE_SHIFT),
		     (uint32_t)parameter(HVM_PARAM_CONSOLE_EVTCHN));
	return start_info->cmdline_paddr ? (const char *)start_info->cmdline_paddr : "";
}

bool start_second_vcpu(void)
{
	return false;
}
