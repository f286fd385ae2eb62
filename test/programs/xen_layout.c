/*
 * Prints each number, size and offset that xprof takes from Xen's public headers and assumes to be
 * the same in every release. The last line has those that its table of releases holds.
 */
#define __XEN_TOOLS__
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <xen/xen.h>

#include <xen/domctl.h>
#include <xen/hvm/hvm_op.h>
#include <xen/hvm/params.h>
#include <xen/hvm/save.h>
#include <xen/memory.h>
#include <xen/platform.h>
#include <xen/sched.h>
#include <xen/sysctl.h>
#include <xen/trace.h>
#include <xen/vcpu.h>
#include <xen/version.h>
#include <xen/xenoprof.h>

#define N(number) printf("%s %llu\n", #number, (unsigned long long)(number));
#define SIZE(tag) N(sizeof(struct tag))
#define AT(tag, field) N(offsetof(struct tag, field)) N(sizeof(((struct tag *)0)->field))
#define D(field) AT(xen_domctl, field)
#define S(field) AT(xen_sysctl, field)
#define INFO(field) AT(xen_domctl_getdomaininfo, field)
#define PV(field) AT(vcpu_guest_context, field)
#define HVM(field) AT(hvm_hw_cpu, field)
#define FROM_END(field) \
	N(sizeof(struct vcpu_guest_context) - offsetof(struct vcpu_guest_context, field))
#define BOTH(name) PV(user_regs.name) HVM(name)

/* clang-format off */
int main(void)
{
	SIZE(xen_domctl) D(cmd) D(interface_version) D(domain)
	SIZE(xen_sysctl) S(cmd) S(interface_version)
	SIZE(multicall_entry) AT(multicall_entry, op) AT(multicall_entry, result)
	AT(multicall_entry, args[0])

	N(XEN_DOMCTL_pausedomain) N(XEN_DOMCTL_unpausedomain) N(XEN_DOMCTL_getdomaininfo)
	N(XEN_DOMCTL_get_address_size) D(u.address_size.size)
	N(XEN_DOMCTL_getvcpuinfo) D(u.getvcpuinfo.vcpu) D(u.getvcpuinfo.online)
	D(u.getvcpuinfo.blocked) D(u.getvcpuinfo.running) D(u.getvcpuinfo.cpu_time)
	D(u.getvcpuinfo.cpu)
	N(XEN_DOMCTL_getvcpucontext) D(u.vcpucontext.vcpu) D(u.vcpucontext.ctxt)
	N(XEN_DOMCTL_gethvmcontext_partial) D(u.hvmcontext_partial.type)
	D(u.hvmcontext_partial.instance) D(u.hvmcontext_partial.bufsz)
	D(u.hvmcontext_partial.buffer)
	N(XEN_DOMCTL_getvcpuaffinity) D(u.vcpuaffinity.vcpu) D(u.vcpuaffinity.flags)
	D(u.vcpuaffinity.cpumap_hard) D(u.vcpuaffinity.cpumap_soft) N(XEN_VCPUAFFINITY_HARD)
	N(XEN_VCPUAFFINITY_SOFT) AT(xenctl_bitmap, bitmap) AT(xenctl_bitmap, nr_bits)
	N(XEN_DOMCTL_scheduler_op) N(XEN_DOMCTL_SCHEDOP_getinfo) D(u.scheduler_op.sched_id)
	D(u.scheduler_op.cmd) D(u.scheduler_op.u.credit.weight) D(u.scheduler_op.u.credit.cap)
	D(u.scheduler_op.u.credit2.weight) D(u.scheduler_op.u.credit2.cap) N(XEN_SCHEDULER_CREDIT)
	N(XEN_SCHEDULER_CREDIT2) N(XEN_SCHEDULER_ARINC653) N(XEN_SCHEDULER_RTDS)
	N(XEN_SCHEDULER_NULL)

	N(XEN_SYSCTL_physinfo) S(u.physinfo.max_cpu_id) S(u.physinfo.cpu_khz) S(u.physinfo.nr_cpus)
	N(XEN_SYSCTL_cpupool_op) N(XEN_SYSCTL_CPUPOOL_OP_INFO) S(u.cpupool_op.op)
	S(u.cpupool_op.cpupool_id) S(u.cpupool_op.sched_id) S(u.cpupool_op.cpumap)
	N(XEN_SYSCTL_getdomaininfolist) S(u.getdomaininfolist.first_domain)
	S(u.getdomaininfolist.max_domains) S(u.getdomaininfolist.buffer)
	S(u.getdomaininfolist.num_domains)
	INFO(domain) INFO(flags) INFO(paged_pages) INFO(cpu_time) INFO(nr_online_vcpus)
	INFO(max_vcpu_id) INFO(handle) INFO(cpupool) N(XEN_INVALID_MAX_VCPU_ID) N(XEN_DOMINF_dying)
	N(XEN_DOMINF_hvm_guest) N(XEN_DOMINF_shutdown) N(XEN_DOMINF_paused) N(XEN_DOMINF_blocked)
	N(XEN_DOMINF_running) N(XEN_DOMINF_shutdownshift) N(XEN_DOMINF_shutdownmask)
	N(SHUTDOWN_poweroff) N(SHUTDOWN_reboot) N(SHUTDOWN_suspend) N(SHUTDOWN_crash)
	N(SHUTDOWN_watchdog) N(SHUTDOWN_soft_reset)

#ifdef __aarch64__
	PV(user_regs.x0) PV(user_regs.x30) PV(user_regs.pc64)
	N(offsetof(struct vcpu_guest_context, user_regs.cpsr))
	FROM_END(user_regs.sp_el0) FROM_END(user_regs.sp_el1) FROM_END(sctlr) FROM_END(ttbcr)
	FROM_END(ttbr0) FROM_END(ttbr1)
	N(sizeof(struct vcpu_guest_context) + (XEN_DOMCTL_INTERFACE_VERSION < 0x14 ? 8 : 0))
#else
	N(sizeof(struct xen_domctl_getdomaininfo) -
	  offsetof(struct xen_domctl_getdomaininfo, arch_config.emulation_flags))
	N(XEN_X86_EMU_LAPIC) N(HVM_PARAM_VIRIDIAN)
	SIZE(vcpu_guest_context) PV(flags) N(VGCF_in_kernel) PV(user_regs.cs) PV(ctrlreg)
	PV(syscall_callback_eip) PV(gs_base_kernel)
	N(HVM_SAVE_CODE(CPU)) SIZE(hvm_hw_cpu) HVM(cr0) HVM(cr3) HVM(cr4) HVM(cs_base) HVM(gs_base)
	HVM(shadow_gs) HVM(cs_arbytes) HVM(ss_arbytes) HVM(msr_efer) HVM(msr_lstar) HVM(tr_base)
	BOTH(rax) BOTH(rbx) BOTH(rcx) BOTH(rdx) BOTH(rsi) BOTH(rdi) BOTH(rbp) BOTH(rsp) BOTH(r8)
	BOTH(r9) BOTH(r10) BOTH(r11) BOTH(r12) BOTH(r13) BOTH(r14) BOTH(r15) BOTH(rip) BOTH(rflags)
#endif

	N(XEN_SYSCTL_tbuf_op) S(u.tbuf_op.cmd) S(u.tbuf_op.cpu_mask) S(u.tbuf_op.evt_mask)
	S(u.tbuf_op.buffer_mfn) S(u.tbuf_op.size) N(XEN_SYSCTL_TBUFOP_get_info)
	N(XEN_SYSCTL_TBUFOP_set_cpu_mask) N(XEN_SYSCTL_TBUFOP_set_evt_mask)
	N(XEN_SYSCTL_TBUFOP_set_size) N(XEN_SYSCTL_TBUFOP_enable) N(XEN_SYSCTL_TBUFOP_disable)
	SIZE(t_buf) AT(t_buf, cons) AT(t_buf, prod) AT(t_info, tbuf_size) AT(t_info, mfn_offset[0])
	N(TRC_HD_TO_EVENT(~0U)) N(TRC_HD_EXTRA(~0U)) N(TRC_HD_CYCLE_FLAG) N(TRC_LOST_RECORDS)
	N(TRC_SCHED_MIN) N(TRC_SCHED_RUNSTATE_CHANGE) N(TRC_SCHED_CONTINUE_RUNNING) N(TRC_64_FLAG)
	N(TRC_HVM_ENTRYEXIT) N(TRC_HVM_HANDLER) N(TRC_HVM_NESTEDFLAG) N(TRC_HVM_VMENTRY)
	N(TRC_HVM_VMMCALL) N(TRC_HVM_MSR_READ) N(TRC_HVM_MSR_WRITE) N(TRC_HVM_IOPORT_READ)
	N(TRC_HVM_IOPORT_WRITE) N(TRC_HVM_IOMEM_READ) N(TRC_HVM_IOMEM_WRITE) N(TRC_HVM_NPF)
	N(TRC_PV_ENTRY) N(TRC_PV_HYPERCALL_V2) N(TRC_PV_HYPERCALL_V2_ARG_MASK)

	N(XENMEM_get_pod_target) SIZE(xen_pod_target) AT(xen_pod_target, pod_cache_pages)
	AT(xen_pod_target, pod_entries) AT(xen_pod_target, domid)
	N(HVMOP_get_param) SIZE(xen_hvm_param) AT(xen_hvm_param, index)
	AT(xen_hvm_param, value)
	N(XENPF_INTERFACE_VERSION) N(XENPF_get_cpuinfo) SIZE(xen_platform_op)
	AT(xen_platform_op, u.pcpu_info.max_present) AT(xen_platform_op, u.pcpu_info.flags)
	N(VCPUOP_get_runstate_info) SIZE(vcpu_runstate_info)
	N(XENVER_commandline) N(sizeof(xen_commandline_t)) N(XENVER_build_id)
	SIZE(xenoprof_buf) SIZE(xenoprof_init) SIZE(xenoprof_get_buffer) SIZE(xenoprof_counter)
	SIZE(xenoprof_passive) N(XENOPROF_get_ibs_caps)

	printf("%#x %#x %zu\n", XEN_DOMCTL_INTERFACE_VERSION, XEN_SYSCTL_INTERFACE_VERSION,
	       sizeof(struct xen_domctl_getdomaininfo));
	return 0;
}
