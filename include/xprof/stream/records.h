/*
 * What a recording holds, as the writer takes it and the reader gives it. docs/format.md specifies
 * the bytes; the numbers of these enums are part of that format. Ids count from 1 within a part.
 * Strings are never NULL and are untrusted: any bytes but NUL. Times are nanoseconds since 1970.
 */
#pragma once

#include <string.h>

#include <xprof/base/base.h>
#include <xprof/stream/reasons.h>

#define BUILD_ID_MAX 64
#define STACK_DEPTH_MAX 4096
#define NO_NUMBER UINT32_MAX /* a pid, tid, cpu or vcpu that the source cannot tell */

struct build_id {
	uint8_t size; /* 0: there is none */
	uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX + 1];
};

bool build_id_equal(const struct build_id *a, const struct build_id *b);

/* Lower-case hex, or "none". */
struct build_id_text build_id_format(const struct build_id *id);

enum machine_flag {
	MACHINE_IMPORTED = 1 << 0,	  /* perf recorded it, and the command is perf's */
	MACHINE_START_ESTIMATED = 1 << 1, /* times of day rest on the date of perf's file */
};

/* What OProfile settled while it recorded, and xprof leaves to the report. */
struct oprofile_def {
	bool is_set;	    /* opcontrol or operf made the recording */
	uint32_t separate;  /* bits of enum separation, as docs/format.md lists them */
	uint32_t depth;	    /* how many callers count */
	uint32_t cpu_khz;   /* 0 if unknown */
	const char *images; /* opcontrol's --image list; "" for all, or NULL to the writer */
};

struct machine_def {
	const char *host;
	const char *kernel_release;
	const char *architecture;
	const char *cpu_model;
	const char *xen_version; /* "" without Xen */
	const char *command;	 /* xprof's own command line */
	const char *xprof_version;
	uint32_t cpus;		/* as the kernel sees them: on Xen, dom0's vCPUs */
	uint64_t start_time;	/* of the whole recording */
	uint32_t physical_cpus; /* Xen's; 0 if unknown, or without Xen */
	uint32_t flags;
	struct oprofile_def oprofile;
};

enum source_flag {
	SOURCE_HAS_STACKS = 1 << 0,
	SOURCE_SEES_GUESTS = 1 << 1,
	SOURCE_COPIES_STACKS = 1 << 2,	/* programs' stacks are unwound from a copy, by their CFI */
	SOURCE_FRAME_POINTERS = 1 << 3, /* the kernel follows programs' frame pointers */
	SOURCE_FIXED_PERIOD = 1 << 4,	/* the user gave a period, and not a frequency */
	SOURCE_OFF_CPU = 1 << 5,	/* its weights are time that tasks waited; see waits.h */
};

/* One event of one source. Sources with the same event and unit share a table. */
struct source_def {
	const char *name; /* "perf", "xenoprof", "vcpu" */
	const char *event;
	const char *unit;	 /* of weights: "ns", "cycles", "events" */
	uint64_t period;	 /* the usual weight of a sample; 0 if there is none */
	uint64_t drain_interval; /* if not 0, a sample was taken up to this long before its time */
	uint32_t flags;
	uint32_t stack_bytes; /* how much of a stack it copies at most; 0 if unknown */
};

#define TIME_UNIT "ns"

static inline bool unit_is_time(const char *unit)
{
	return strcmp(unit, TIME_UNIT) == 0;
}

enum domain_kind {
	DOMAIN_HOST = 0, /* dom0, or a machine without Xen */
	DOMAIN_PV = 1,
	DOMAIN_HVM = 2, /* PVH too */
};

/* A domain id that is used again, or a guest that reboots, gets another definition. */
struct domain_def {
	uint32_t domid;
	uint32_t kind;
	const char *name;
	const char *uuid;
};

enum layer {
	LAYER_XEN = 0,
	LAYER_KERNEL = 1,
	LAYER_MODULE = 2,
	LAYER_USER = 3,
	LAYER_COUNT,
};

const char *layer_name(enum layer layer);

/* What the offsets of an image's frames and symbols mean. */
enum placement {
	PLACED_AT_RUN_TIME = 0, /* the address as sampled */
	PLACED_IN_FILE = 1,	/* an offset into the file */
	PLACED_AS_LINKED = 2,	/* the ELF file's virtual address */
	PLACED_AFTER_STEXT = 3, /* from the symbol _stext */
	PLACED_IN_MODULE = 4,	/* from the start of a module's text */
	PLACED_FROM_ORIGIN = 5, /* from a multiple of 2 MiB that is not recorded */
};

enum image_flag {
	IMAGE_IS_GO = 1 << 0, /* built by Go's toolchain */
	/* For JIT code: whose it is, and that this JVM was not seen to keep frame pointers. */
	IMAGE_OF_JVM = 1 << 1,
	IMAGE_OF_NODE = 1 << 2,
	IMAGE_OF_PYTHON = 1 << 3,
	IMAGE_MAY_SKIP_CALLERS = 1 << 4,
	IMAGE_HAS_OPERANDS = 1 << 5, /* its symbols are no code, but what VM exits were about */
};

struct image_def {
	uint32_t layer;
	uint32_t domain; /* the id of the domain that it belongs to; the host's for Xen */
	const char *name;
	const char *path;
	struct build_id build_id;
	uint32_t machine;   /* ELF's e_machine, or 0 */
	uint32_t word_size; /* in bytes, or 0 */
	uint32_t placement;
	uint64_t base;		   /* run-time address minus offset, unless PLACED_IN_FILE */
	struct reason why_unnamed; /* why its addresses may lack names */
	uint32_t flags;
	/* For JIT code without names: whose perf map may yet be written. pid is 0 if nobody's. */
	uint32_t pid, own_pid, user;
};

struct symbol_def {
	uint32_t image;
	uint64_t start;
	uint64_t size;
	const char *name;    /* as the image has it: not demangled */
	bool is_unnamed;     /* only its bounds are known, and the reader made up "gzip+0x4a10" */
	const char *aliases; /* its other names, as a list; or NULL */
};

struct frame_def {
	uint32_t image;
	uint32_t symbol; /* 0: unknown */
	uint64_t offset; /* for a return address, one less: inside the call */
	bool is_return;
};

/* Stacks form a tree. A sample points at the node of its innermost frame. */
struct stack_def {
	uint32_t caller; /* a lower id, or 0 at the root */
	uint32_t frame;
};

enum context_flag {
	CONTEXT_IDLE = 1 << 0,	       /* the CPU had nothing to do */
	CONTEXT_CUT = 1 << 1,	       /* the stack lacks its outer frames */
	CONTEXT_OWN = 1 << 2,	       /* a process of the recorder that made this recording */
	CONTEXT_PHYSICAL_CPU = 1 << 3, /* its cpu is one of Xen's, and not a vCPU of dom0 */
	CONTEXT_SERVES = 1 << 4,       /* the writer and the reader keep it in step with serves */
};

/* A guest that a backend works for. It need not be one of the recording's domains. */
struct served_guest {
	uint32_t domid;	  /* 0: none, and then the name may be NULL */
	const char *name; /* "" if unknown or withheld */
};

/* Everything about a sample but its time, stack and weight. */
struct context_def {
	uint32_t source;
	uint32_t domain;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;  /* as the host's kernel numbers them, but see the flags */
	uint32_t vcpu; /* of the domain */
	uint32_t flags;
	const char *comm; /* "" if unknown */
	uint32_t cut;	  /* a cut_reason; the writer and the reader keep CONTEXT_CUT in step */
	struct served_guest serves;
	const char *device; /* of that guest, or "" */
};

#define TEXT_BLOCK_BYTES 64
#define TEXT_BLOCKS_PER_PAGE 64

enum evidence_kind {
	EVIDENCE_BUILD_NOTE = 0,    /* a GNU build id note lay at address */
	EVIDENCE_TEXT = 1,	    /* the page at address had these block hashes */
	EVIDENCE_SYSCALL_ENTRY = 2, /* system calls entered the kernel at address */
};

/* Something seen in a guest's memory, against which an image can be checked later. */
struct evidence_def {
	uint32_t image;
	uint32_t kind;
	uint64_t address; /* at run time */
	struct build_id build_id;
	uint32_t block_hashes[TEXT_BLOCKS_PER_PAGE];
};

struct sample {
	uint64_t time; /* kept to the microsecond */
	uint64_t weight;
	uint32_t context;
	uint32_t stack;
};

enum loss_kind {
	LOSS_SOURCE_FULL = 0, /* count samples: the kernel's or Xen's buffer was full */
	LOSS_RING_FULL = 1,   /* count samples: the resolver fell behind */
	LOSS_THROTTLED = 2,   /* the kernel stopped the event count times, for ns in all */
	LOSS_TASK_EVENTS = 3, /* count times, sideband records were lost */
	LOSS_UNSAMPLED = 4,   /* no sample stands for ns, in the source's unit */
	LOSS_NOT_WRITTEN = 5, /* count samples: the disk was full, or failed */
	LOSS_KIND_COUNT,
};

struct loss {
	uint64_t time;
	uint32_t source;
	uint32_t domain;
	uint32_t kind;
	uint64_t count;
	uint64_t ns;
	uint32_t reason; /* for LOSS_UNSAMPLED, an unsampled_reason */
};

/* How a vCPU spent the interval that ends at time. */
struct vcpu_time {
	uint64_t time;
	uint32_t domain;
	uint32_t vcpu;
	uint64_t running_ns;
	uint64_t waiting_ns;
	uint64_t blocked_ns;
	bool traced; /* otherwise running is Xen's count, and the split of the rest is sampled */
	bool clock_stepped_back; /* Xen's did, and then counts running as waiting */
};

struct damage {
	uint64_t places;  /* where bytes were bad or chunks missing */
	uint64_t bytes;	  /* skipped there */
	uint64_t samples; /* known to have been written, but unreadable */
	bool unfinished;  /* the end is missing: the recorder was killed, or is still running */
};

enum ending {
	ENDING_FINISHED = 0,
	ENDING_CONTINUED = 1,	/* another part follows in this file */
	ENDING_INTERRUPTED = 2, /* the collector died */
};
