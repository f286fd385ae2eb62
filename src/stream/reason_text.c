/* The words for each reason's cause. */
#include <xprof/stream/reason_text.h>

#define JIT "the code was generated at run time, and "

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): each has its index */
static const char *const causes[] = {
	[REASON_NONE] = "no symbol covers these addresses",
	[REASON_SENTENCE] = "",
	[REASON_CAUSE] = "",

	[UNNAMED_FILE_UNUSABLE] = "",
	[UNNAMED_STRIPPED] = "it is stripped",
	[UNNAMED_BETWEEN_SYMBOLS] = "no function of its symbol table covers their addresses",
	[UNNAMED_VDSO] = "the vDSO names only its entry points",
	[UNNAMED_NO_MAPPING] = "no mapping was known at their addresses, as during an exec or for "
			       "another user's or container's process",
	[UNNAMED_NO_TASK] = "their source does not say which program ran",
	[UNNAMED_OUTSIDE_NAMESPACE] = "their tasks are outside the recorder's pid namespace",

	[UNNAMED_JIT_UNLISTED] = JIT "no /tmp/perf-PID.map or jitdump lists it",
	[UNNAMED_JIT_MAP_UNUSABLE] = JIT "the perf map was not used",
	[UNNAMED_JIT_DUMP_UNUSABLE] = JIT "the jitdump was not used",
	[UNNAMED_JIT_MAP_AMBIGUOUS] =
		"the perf map gives their addresses to several functions, and has no times",
	[UNNAMED_JIT_NO_CLOCK] = "their addresses were given to several functions",
	[UNNAMED_JIT_OTHER_BOOT] =
		JIT "its perf map or jitdump can be read only in the boot that it ran in",

	[UNNAMED_KALLSYMS_UNREADABLE] = "/proc/kallsyms",
	[UNNAMED_KERNEL_HIDDEN] = "the kernel hides its addresses",
	[UNNAMED_KERNEL_NOT_RECORDED] = "perf did not record where the kernel lay",
	[UNNAMED_OTHER_KERNEL] = "the recorded kernel is not the one that runs here",
	[UNNAMED_OUTSIDE_KERNEL] =
		"no module or BPF program is known to have been at their addresses then: it came "
		"and went too quickly, or the kernel does not give its extent, as for seccomp "
		"filters and for trampolines from before the recording",
	[UNNAMED_NOT_IN_KALLSYMS] = "kallsyms lists no function at their addresses",
	[UNNAMED_MODULE_UNLISTED] = "kallsyms does not list the module",
	[UNNAMED_MODULE_UNLOADED] = "the module was unloaded before its symbols were read",
	[UNNAMED_BPF_UNLISTED] = "kallsyms does not list their programs",
	[UNNAMED_OUTSIDE_XEN] =
		"they lie outside Xen's text, as its entry stubs and live patches do",
	[UNNAMED_XENSYMS_UNREADABLE] = "Xen's symbols could not be read from",

	[UNNAMED_VIRTUAL_MACHINE] =
		"perf saw a virtual machine running, and cannot say which or where",
	[UNNAMED_VPMU_GUEST] = "the vPMU does not say which guest ran",
	[UNNAMED_GUEST_NO_IMAGE] = "it has no image",
	[UNNAMED_GUEST_IMAGE_UNUSABLE] = "the file that it was booted from is no use",
	[UNNAMED_GUEST_NOT_YET_READ] = "they ran before the guest's Linux could be read",
	[UNNAMED_GUEST_NO_MODULE] =
		"no module of the guest was known at their addresses; they may be BPF programs",
	[UNNAMED_GUEST_OUTSIDE_KERNEL] = "they lie outside the guest kernel's image",
	[UNNAMED_GUEST_MODULE_SYMBOLS] =
		"the module's own symbols do not cover them, or could not be read",
	[UNNAMED_GUEST_NO_PROGRAM] =
		"their program is not known: that takes the vcpu source, a Linux with BTF whose "
		"memory may be read, and a moment to read the file before it is deleted",
	[UNNAMED_GUEST_AMD_XENOPROF] = "on AMD, xenoprof does not see where an HVM or PVH guest is",
	[UNNAMED_GUEST_JIT] = JIT "no file describes it",
	[UNNAMED_GUEST_NO_ROOT] = "it is a guest's file",
	[UNNAMED_GUEST_NOT_IN_ROOT] = "there is no usable copy of it in",
	[UNNAMED_GUEST_CODE_REPLACED] =
		"the guest replaced the code at their addresses at about that time",
	[UNNAMED_GUEST_NOT_RESIDENT] =
		"no names for that part of the file could be read from the guest's memory",
	[UNNAMED_GUEST_NOT_LINUX] = "it does not run a 64-bit Linux, so its time is shown only as "
				    "its kernel's or its programs'",
	[UNNAMED_GUEST_SHIM] = "they are in the Xen that runs a PV guest inside a PVH domain",

	[NO_LINE_NO_FILE] = "the recording ties these addresses to no file",
	[NO_LINE_BUILD_NOT_FOUND] = "no file of that build was found",
	[NO_LINE_NO_DEBUG_INFO] = "it has no debug information (-g)",
	[NO_LINE_DWZ_NOT_FOUND] = "dwz's shared file was not found for",
	[NO_LINE_DWARF_UNUSABLE] = "",
	[NO_LINE_UNKNOWN_LAYOUT] = "the kernel laid it out in a way that xprof does not know",
	[NO_LINE_NEEDS_BINARY] = "its debug file does not say where these addresses lie",
	[NO_LINE_NOT_COVERED] = "its debug information has no line for these addresses",
	[NO_LINE_FOLDED] = "several functions were folded into one copy of code, whose lines "
			   "cannot be told apart",
	[NO_LINE_SPLIT_DWARF] = "its split DWARF was found neither in a .dwp file nor in",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

void reason_cause(const struct reason *reason, struct buffer *out)
{
	const char *cause = reason->code < ARRAY_LEN(causes) ? causes[reason->code] : NULL;

	if (!cause) {
		buffer_printf(out, "the reason, number %u, takes a newer xprof to explain",
			      reason->code);
		return;
	}
	const size_t start = out->len;

	buffer_printf(out, "%s", cause);
	if (reason->path && *reason->path)
		buffer_printf(out, "%s%s", *cause ? " " : "", reason->path);
	if (reason->detail && *reason->detail)
		buffer_printf(out, "%s%s", out->len > start ? ": " : "", reason->detail);
}
