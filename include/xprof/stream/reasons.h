/*
 * Why something is missing from a profile. A reason is a code with values, from where it arises to
 * the report, which alone words it and picks a remedy. The numbers are part of docs/format.md:
 * add codes, and never change one.
 */
#pragma once

#include <xprof/base/base.h>

/* Each comment names the values that the code has. */
enum reason_code {
	REASON_NONE = 0,
	REASON_SENTENCE = 1, /* detail: cause and remedy, as xprof 0.1 stored them */
	REASON_CAUSE = 2,    /* detail: the same without a remedy */

	/* Addresses without names: in programs and libraries, a guest's too. */
	UNNAMED_FILE_UNUSABLE = 10, /* detail: why the image's file was not read */
	UNNAMED_STRIPPED = 11,
	UNNAMED_BETWEEN_SYMBOLS = 12, /* the symbol table is whole, and does not cover them */
	UNNAMED_VDSO = 13,	      /* it has symbols for its entry points only */
	UNNAMED_NO_MAPPING = 14,
	UNNAMED_NO_TASK = 15,		/* the source does not say which program ran */
	UNNAMED_OUTSIDE_NAMESPACE = 16, /* the task is outside the recorder's pid namespace */

	/* In JIT code. */
	UNNAMED_JIT_UNLISTED = 20,
	UNNAMED_JIT_MAP_UNUSABLE = 21,	/* detail */
	UNNAMED_JIT_DUMP_UNUSABLE = 22, /* detail */
	UNNAMED_JIT_MAP_AMBIGUOUS = 23, /* several functions had the address; a map has no times */
	UNNAMED_JIT_NO_CLOCK = 24,	/* the same, and perf did not record with -k mono */
	UNNAMED_JIT_OTHER_BOOT = 25,	/* imported where its map cannot be trusted */

	/* In the host's kernel, and in Xen. */
	UNNAMED_KALLSYMS_UNREADABLE = 30, /* detail */
	UNNAMED_KERNEL_HIDDEN = 31,	  /* by kptr_restrict */
	UNNAMED_KERNEL_NOT_RECORDED = 32, /* perf.data does not say where it lay */
	UNNAMED_OTHER_KERNEL = 33,	  /* the recorded kernel does not run here */
	UNNAMED_OUTSIDE_KERNEL = 34,	  /* and in no known module or BPF program */
	UNNAMED_NOT_IN_KALLSYMS = 35,	  /* no function is listed at that address */
	UNNAMED_MODULE_UNLISTED = 36,
	UNNAMED_MODULE_UNLOADED = 37,
	UNNAMED_BPF_UNLISTED = 38,
	UNNAMED_OUTSIDE_XEN = 39,
	UNNAMED_XENSYMS_UNREADABLE = 40, /* path, detail */

	/* In guests. */
	UNNAMED_VIRTUAL_MACHINE = 50,	   /* perf saw one run, on a host without Xen */
	UNNAMED_VPMU_GUEST = 51,	   /* the vPMU does not say which guest ran */
	UNNAMED_GUEST_NO_IMAGE = 52,	   /* detail, if any: why its memory gave no symbols */
	UNNAMED_GUEST_IMAGE_UNUSABLE = 53, /* detail: why neither its boot file nor memory did */
	UNNAMED_GUEST_NOT_YET_READ = 54,
	UNNAMED_GUEST_NO_MODULE = 55,
	UNNAMED_GUEST_OUTSIDE_KERNEL = 56,
	UNNAMED_GUEST_MODULE_SYMBOLS = 57, /* they do not cover it, or could not be read */
	UNNAMED_GUEST_NO_PROGRAM = 58,
	UNNAMED_GUEST_AMD_XENOPROF = 59,
	UNNAMED_GUEST_JIT = 60,
	UNNAMED_GUEST_NO_ROOT = 61,	  /* --guest-root was not given for the domain */
	UNNAMED_GUEST_NOT_IN_ROOT = 62,	  /* path: the root that was given; detail */
	UNNAMED_GUEST_CODE_REPLACED = 63, /* two files or modules may have been at the address */
	UNNAMED_GUEST_NOT_RESIDENT =
		64,		      /* the pages with its names are not in the guest's memory */
	UNNAMED_GUEST_NOT_LINUX = 65, /* number: 1 if an ELF file could name its kernel */
	UNNAMED_GUEST_SHIM = 66,

	/* Addresses without source lines. These arise in a report, and are in no recording. */
	NO_LINE_NO_FILE = 80, /* the recording ties the address to no file */
	NO_LINE_BUILD_NOT_FOUND = 81,
	NO_LINE_NO_DEBUG_INFO = 82,
	NO_LINE_DWZ_NOT_FOUND = 83,  /* path: the debug file that needs it */
	NO_LINE_DWARF_UNUSABLE = 84, /* detail */
	NO_LINE_UNKNOWN_LAYOUT = 85, /* of a module */
	NO_LINE_NEEDS_BINARY = 86,
	NO_LINE_NOT_COVERED = 87,
	NO_LINE_FOLDED = 88,	  /* several functions share one copy of code */
	NO_LINE_SPLIT_DWARF = 89, /* for inlined calls only. path: the .dwo file that has them */
};

/* All zeroes is no reason. The strings may be NULL, and the reader gives "" for that. */
struct reason {
	uint32_t code;
	const char *path;
	const char *detail; /* a cause from a library or the system, to show and never to match */
	uint64_t number;
};

/* Why a stack lacks its outer frames. The place is its outermost frame. */
enum cut_reason {
	CUT_NONE = 0,
	CUT_UNEXPLAINED = 1,
	CUT_END_OF_COPY = 2,	     /* the stack is deeper than what was copied */
	CUT_NO_UNWIND_TABLE = 3,     /* no CFI or ORC covers the address */
	CUT_UNWIND_FAILED = 4,	     /* there is a rule, and it led nowhere */
	CUT_FRAME_POINTER = 5,	     /* the chain of frame pointers broke */
	CUT_KERNEL_DEPTH = 6,	     /* kernel.perf_event_max_stack */
	CUT_OWN_DEPTH = 7,	     /* one of xprof's own limits on frames */
	CUT_NO_MAPPING = 8,	     /* no code is known at the address, or at its caller's */
	CUT_FILE_UNUSABLE = 9,	     /* the file with the unwind tables could not be read */
	CUT_GUEST_NO_ROOT = 10,	     /* a guest's program, without --guest-root */
	CUT_GUEST_NOT_IN_ROOT = 11,  /* the root that was given lacks the file */
	CUT_GUEST_MEMORY = 12,	     /* the guest's stack could not be read */
	CUT_GUEST_KERNEL = 13,	     /* xprof has no way to walk that kernel's stacks */
	CUT_GUEST_NOT_PAUSED = 14,   /* a pause would have harmed the guest */
	CUT_IN_TRANSITION = 15,	     /* during an exec or a switch of tasks */
	CUT_STACK_NOT_COPIED = 16,   /* the kernel copied less than was asked for, or nothing */
	CUT_GUEST_NOT_RESIDENT = 17, /* the guest's memory lacks that page of the unwind table */
	/* With these it has its outer frames, and one of the image "[cut]" marks each gap. */
	CUT_FRAMES_SKIPPED = 19,     /* frame pointers led on, past code that keeps none */
	CUT_JVM_FRAMES_SKIPPED = 20, /* the same, past Java's compiled code */
	CUT_HYPERCALL_PAGE = 21,     /* the host's kernel cannot unwind from there */
};

static inline bool cut_is_inside(uint32_t cut)
{
	return cut >= CUT_FRAMES_SKIPPED && cut <= CUT_HYPERCALL_PAGE;
}

/* Why a domain ran for a time that no sample stands for. */
enum unsampled_reason {
	UNSAMPLED_UNEXPLAINED = 0,
	UNSAMPLED_BURSTS = 1,	    /* it ran between polls, which kept the rate asked for */
	UNSAMPLED_PAUSE_BUDGET = 2, /* the rate was held down to keep pauses short */
	UNSAMPLED_SLOW_POLLS = 3,   /* dom0 was too slow for the rate asked for */
	UNSAMPLED_NOT_WATCHED = 4,  /* before it was noticed, or after the last poll */
	UNSAMPLED_HOST_TIMER = 5,   /* dom0's time that its timer's samples did not cover */
	UNSAMPLED_SHORT_TASKS = 6,  /* tasks ended before a sampling period was over */
	UNSAMPLED_SHORT_TASKS_OR_KERNEL = 7, /* the same, or in a kernel that may not be sampled */
	UNSAMPLED_HOST_BUDGET = 8, /* the rate was held down to keep all polls cheap for dom0 */
	UNSAMPLED_WAITS = 9,	   /* waits of which no stack was taken */
	UNSAMPLED_REASON_COUNT,
};
