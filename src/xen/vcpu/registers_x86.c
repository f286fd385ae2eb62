/* Reads a vCPU's registers from the contexts that Xen has for PV and HVM guests on x86. */
#include "registers.h"

#include <xen/hvm/save.h>

#include <xprof/arch/x86_64.h>

#define CR0_PAGING (UINT64_C(1) << 31)
#define CR4_FIVE_LEVELS (UINT64_C(1) << 12)
#define EFER_LONG_MODE_ACTIVE (UINT64_C(1) << 10)
#define FLAGS_VM86 (UINT64_C(1) << 17)
/* In Xen's packed form of a segment's attributes. */
#define SEGMENT_PRIVILEGE(attributes) ((attributes) >> 5 & 3)
#define SEGMENT_64_BIT (1U << 9)

/* In DWARF's order. */
#define GENERAL_REGISTERS(r)                                                                    \
	(r).rax, (r).rdx, (r).rcx, (r).rbx, (r).rsi, (r).rdi, (r).rbp, (r).rsp, (r).r8, (r).r9, \
		(r).r10, (r).r11, (r).r12, (r).r13, (r).r14, (r).r15
#define PV_USER_CS_32 0x23

/*
 * Around swapgs the kernel runs with the program's base. A program can make that look like the
 * kernel's, and then there is no telling which is which.
 */
static uint64_t kernel_gs_base(uint64_t active, uint64_t shadow)
{
	if (is_upper_half(active) == is_upper_half(shadow))
		return active == shadow ? active : 0;
	return MAX(active, shadow);
}

union vcpu_context {
	struct hvm_hw_cpu hvm;
	vcpu_guest_context_any_t pv;
};

const size_t vcpu_context_bytes = sizeof(union vcpu_context);

/* If Xen does not say, the guest is spared. */
static bool has_viridian_time(const struct xen_handles *handles, uint32_t domid)
{
	struct xen_hvm_param features = { .domid = (domid_t)domid, .index = HVM_PARAM_VIRIDIAN };

	return !xen_command(handles, __HYPERVISOR_hvm_op, HVMOP_get_param, &features,
			    sizeof(features)) ||
	       features.value;
}

static bool is_32_bit(const struct xen_handles *handles, uint32_t domid)
{
	struct xen_domctl call = { .cmd = XEN_DOMCTL_get_address_size, .domain = (domid_t)domid };

	return xen_domctl(handles, &call) && call.u.address_size.size == 32;
}

void guest_find_kind(const struct xen_handles *handles, const struct domain_info *info,
		     struct guest *guest)
{
	guest->is_hvm = info->flags & XEN_DOMINF_hvm_guest;
	guest->is_pvh = guest->is_hvm && info->emulation_flags == XEN_X86_EMU_LAPIC;
	guest->is_32_bit_pv = !guest->is_hvm && is_32_bit(handles, info->domain);
	guest->has_viridian_time = guest->is_hvm && has_viridian_time(handles, info->domain);
}

/* The saved CPU record has what the generic context lacks: the paging mode and LSTAR. */
void register_reader_add(struct register_reader *reader, const struct guest *guest, uint32_t vcpu)
{
	void *context = (union vcpu_context *)reader->batch.buffer + reader->count;
	struct xen_domctl *call = xen_batch_domctl(&reader->batch,
						   guest->is_hvm ? XEN_DOMCTL_gethvmcontext_partial
								 : XEN_DOMCTL_getvcpucontext,
						   guest->key.domid);

	if (guest->is_hvm)
		call->u.hvmcontext_partial = (struct xen_domctl_hvmcontext_partial){
			.type = HVM_SAVE_CODE(CPU),
			.instance = vcpu,
			.bufsz = sizeof(union vcpu_context),
			.buffer.p = context,
		};
	else
		call->u.vcpucontext =
			(struct xen_domctl_vcpucontext){ .vcpu = vcpu, .ctxt.p = context };
	reader->calls[reader->count++] = call;
}

/* The shim has ring 0. Its guest's kernel shares ring 3 with the programs, and is above them. */
static void decode_shim(const struct hvm_hw_cpu *cpu, struct registers *registers)
{
	registers->in_kernel |= is_upper_half(cpu->rip);
	if (registers->in_kernel)
		registers->cpu_area = kernel_gs_base(cpu->gs_base, cpu->shadow_gs);
	registers->syscall_entry = 0;
	registers->task_state = cpu->tr_base;
}

static void decode_hvm(const struct hvm_hw_cpu *cpu, struct registers *registers)
{
	bool long_mode = (cpu->cr0 & CR0_PAGING) && (cpu->msr_efer & EFER_LONG_MODE_ACTIVE);
	bool is_64_bit = long_mode && (cpu->cs_arbytes & SEGMENT_64_BIT);
	bool in_kernel = SEGMENT_PRIVILEGE(cpu->ss_arbytes) != 3 && !(cpu->rflags & FLAGS_VM86);

	*registers = (struct registers){
		.general = { GENERAL_REGISTERS(*cpu),
			     is_64_bit ? cpu->rip : (uint32_t)(cpu->cs_base + cpu->rip) },
		.cpu_area =
			in_kernel ? kernel_gs_base(cpu->gs_base, cpu->shadow_gs) : cpu->shadow_gs,
		.in_kernel = in_kernel,
		.is_64_bit = is_64_bit,
		.syscall_entry = cpu->msr_lstar,
		.paging = { .root = x86_64_entry_frame(cpu->cr3),
			    .levels = !long_mode		   ? 0
				      : cpu->cr4 & CR4_FIVE_LEVELS ? 5
								   : 4 },
	};
}

static void decode_pv(const vcpu_guest_context_any_t *context, const struct guest *guest,
		      struct registers *registers)
{
	if (guest->is_32_bit_pv) {
		*registers = (struct registers){ .general[X86_64_IP] = context->x32.user_regs.eip,
						 .in_kernel = context->x32.flags & VGCF_in_kernel };
		return;
	}

	/* cr3 is the kernel's page table, whichever mode the vCPU is in. */
	*registers = (struct registers){
		.general = { GENERAL_REGISTERS(context->x64.user_regs),
			     context->x64.user_regs.rip },
		.cpu_area = context->x64.gs_base_kernel,
		.in_kernel = context->x64.flags & VGCF_in_kernel,
		.is_64_bit = context->x64.user_regs.cs != PV_USER_CS_32,
		.syscall_entry = context->x64.syscall_callback_eip,
		.paging = { .root = x86_64_entry_frame(context->x64.ctrlreg[3]), .levels = 4 },
	};
}

bool register_reader_get(const struct register_reader *reader, const struct guest *guest,
			 size_t index, struct registers *registers)
{
	const union vcpu_context *context =
		(const union vcpu_context *)reader->batch.buffer + index;

	if (xen_batch_errno(&reader->batch, reader->calls[index]))
		return false;
	if (guest->is_hvm)
		decode_hvm(&context->hvm, registers);
	else
		decode_pv(&context->pv, guest, registers);
	/* A Xen in an HVM guest may have many guests, which could not be told apart. */
	if (guest->is_pvh && range_has(host_arch->addresses.xen, registers->syscall_entry))
		decode_shim(&context->hvm, registers);
	return true;
}
