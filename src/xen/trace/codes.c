/* The names of VM exits and hypercalls. */
#include "codes.h"

#include <stdio.h>

#include <xprof/arch/host.h>
#include <xprof/stream/hypercalls.h>

#define LOW_EXITS 256
#define SVM_HIGH_EXITS 0x400 /* from the nested page fault on; their codes follow the low ones */

/* clang-format off */
static const char *const svm_exits[] = {
	[96] = "INTR", [97] = "NMI", [98] = "SMI", [99] = "INIT", [100] = "VINTR",
	[101] = "CR0_SEL_WRITE", [102] = "IDTR_READ", [103] = "GDTR_READ", [104] = "LDTR_READ",
	[105] = "TR_READ", [106] = "IDTR_WRITE", [107] = "GDTR_WRITE", [108] = "LDTR_WRITE",
	[109] = "TR_WRITE", [110] = "RDTSC", [111] = "RDPMC", [112] = "PUSHF", [113] = "POPF",
	[114] = "CPUID", [115] = "RSM", [116] = "IRET", [117] = "SWINT", [118] = "INVD",
	[119] = "PAUSE", [120] = "HLT", [121] = "INVLPG", [122] = "INVLPGA", [123] = "IOIO",
	[124] = "MSR", [125] = "TASK_SWITCH", [126] = "FERR_FREEZE", [127] = "SHUTDOWN",
	[128] = "VMRUN", [129] = "VMMCALL", [130] = "VMLOAD", [131] = "VMSAVE", [132] = "STGI",
	[133] = "CLGI", [134] = "SKINIT", [135] = "RDTSCP", [136] = "ICEBP", [137] = "WBINVD",
	[138] = "MONITOR", [139] = "MWAIT", [140] = "MWAIT_CONDITIONAL", [141] = "XSETBV",
	[142] = "RDPRU", [LOW_EXITS] = "NPF",
};

static const char *const vmx_exits[] = {
	[0] = "EXCEPTION_NMI", [1] = "EXTERNAL_INTERRUPT", [2] = "TRIPLE_FAULT", [3] = "INIT",
	[4] = "SIPI", [5] = "IO_SMI", [6] = "OTHER_SMI", [7] = "PENDING_VIRT_INTR",
	[8] = "PENDING_VIRT_NMI", [9] = "TASK_SWITCH", [10] = "CPUID", [11] = "GETSEC",
	[12] = "HLT", [13] = "INVD", [14] = "INVLPG", [15] = "RDPMC", [16] = "RDTSC", [17] = "RSM",
	[18] = "VMCALL", [19] = "VMCLEAR", [20] = "VMLAUNCH", [21] = "VMPTRLD", [22] = "VMPTRST",
	[23] = "VMREAD", [24] = "VMRESUME", [25] = "VMWRITE", [26] = "VMXOFF", [27] = "VMXON",
	[28] = "CR_ACCESS", [29] = "DR_ACCESS", [30] = "IO_INSTRUCTION", [31] = "MSR_READ",
	[32] = "MSR_WRITE", [33] = "INVALID_GUEST_STATE", [34] = "MSR_LOADING",
	[36] = "MWAIT_INSTRUCTION", [37] = "MONITOR_TRAP_FLAG", [39] = "MONITOR_INSTRUCTION",
	[40] = "PAUSE_INSTRUCTION", [41] = "MCE_DURING_VMENTRY", [43] = "TPR_BELOW_THRESHOLD",
	[44] = "APIC_ACCESS", [45] = "EOI_INDUCED", [46] = "ACCESS_GDTR_OR_IDTR",
	[47] = "ACCESS_LDTR_OR_TR", [48] = "EPT_VIOLATION", [49] = "EPT_MISCONFIG",
	[50] = "INVEPT", [51] = "RDTSCP", [52] = "VMX_PREEMPTION_TIMER_EXPIRED", [53] = "INVVPID",
	[54] = "WBINVD", [55] = "XSETBV", [56] = "APIC_WRITE", [58] = "INVPCID", [59] = "VMFUNC",
	[62] = "PML_FULL", [63] = "XSAVES", [64] = "XRSTORS", [74] = "BUS_LOCK", [75] = "NOTIFY",
};
/* clang-format on */

#define LOOK_UP(table, code) ((code) < ARRAY_LEN(table) ? (table)[code] : NULL)

uint32_t exit_code(uint32_t reason, bool is_svm)
{
	if (!is_svm)
		reason &= 0xffff; /* the rest is flags */
	if (reason < LOW_EXITS)
		return reason;
	if (is_svm && reason - SVM_HIGH_EXITS < EXIT_CODES - LOW_EXITS)
		return reason - SVM_HIGH_EXITS + LOW_EXITS;
	return EXIT_CODES - 1;
}

uint32_t hypercall_code(uint32_t number)
{
	return MIN(number, HYPERCALL_CODES - 1);
}

void exit_name(uint32_t code, bool is_svm, char *name, size_t size)
{
	const char *known = is_svm ? LOOK_UP(svm_exits, code) : LOOK_UP(vmx_exits, code);

	if (known || code == EXIT_CODES - 1)
		snprintf(name, size, "%s", known ? known : "other");
	else if (is_svm && code < 64)
		snprintf(name, size, "%cR%u_%s", code < 32 ? 'C' : 'D', code % 16,
			 code & 16 ? "WRITE" : "READ");
	else if (is_svm && code < 96)
		snprintf(name, size, "EXCEPTION_%u", code - 64);
	else
		snprintf(name, size, "exit_%#x",
			 code < LOW_EXITS ? code : code - LOW_EXITS + SVM_HIGH_EXITS);
}

void hypercall_name(uint32_t code, char *name, size_t size)
{
	const char *known = code == HYPERCALL_CODES - 1 ? "other" : hypercall_known_name(code);

	if (known)
		snprintf(name, size, "%s", known);
	else
		snprintf(name, size, "hypercall_%u", code);
}

bool cpu_has_svm(void)
{
	const enum cpu_vendor vendor = host_cpu_identity().vendor;

	return vendor == CPU_VENDOR_AMD || vendor == CPU_VENDOR_HYGON;
}
