/* The PV platform. Events stay masked throughout, so there are no handlers. */
#include "guest.h"

#include <xen/vcpu.h>

extern char virtual_base[];
void second_vcpu_entry(void);

static const struct start_info *start_info;

long hypercall(unsigned long number, unsigned long a, unsigned long b, unsigned long c)
{
	/* In memory, so that the compiler keeps a frame for this leaf. */
	volatile unsigned long result = number;

	__asm__ volatile("syscall"
			 : "+a"(result), "+D"(a), "+S"(b), "+d"(c)
			 :
			 : "rcx", "r11", "memory");
	return (long)result;
}

const char *platform_init(const void *boot_info)
{
	const unsigned long *machine_to_physical = (const unsigned long *)HYPERVISOR_VIRT_START;
	unsigned long frame;

	start_info = boot_info;
	frame = machine_to_physical[start_info->console.domU.mfn];
	console_init(virtual_base + (frame << PAGE_SHIFT), start_info->console.domU.evtchn);
	/* Xen's default tick would wake the idle guest 100 times a second. */
	hypercall(__HYPERVISOR_vcpu_op, VCPUOP_stop_periodic_timer, 0, 0);
	return (const char *)start_info->cmd_line;
}

bool start_second_vcpu(void)
{
	static struct vcpu_guest_context context;
	const unsigned long *physical_to_machine = (const unsigned long *)start_info->mfn_list;
	unsigned long table = (start_info->pt_base - (uintptr_t)virtual_base) >> PAGE_SHIFT;

	context.flags = VGCF_in_kernel;
	context.user_regs.rip = (uintptr_t)second_vcpu_entry;
	context.user_regs.cs = FLAT_KERNEL_CS;
	context.user_regs.ss = FLAT_KERNEL_SS;
	context.kernel_ss = FLAT_KERNEL_SS;
	context.ctrlreg[3] = physical_to_machine[table] << PAGE_SHIFT;
	return !hypercall(__HYPERVISOR_vcpu_op, VCPUOP_initialise, 1, (uintptr_t)&context) &&
	       !hypercall(__HYPERVISOR_vcpu_op, VCPUOP_up, 1, 0);
}
