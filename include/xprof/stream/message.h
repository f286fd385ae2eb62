/*
 * What the collector tells the resolver. Both are the same binary, so these are plain structures
 * and no part of any format. Times are CLOCK_MONOTONIC. Ids count from 1.
 */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/stream/records.h>

#define HOST_DOMAIN 1 /* the id of the first domain message */
#define MESSAGE_PATH_BYTES 4096
#define COMM_BYTES 16

enum message_type {
	MESSAGE_SOURCE = 1,
	MESSAGE_DOMAIN,
	MESSAGE_HYPERVISOR,
	MESSAGE_PREPARE, /* check the images, then answer that you are ready */
	MESSAGE_BEGIN,
	MESSAGE_ROTATE,
	MESSAGE_END,
	MESSAGE_SAMPLE,
	MESSAGE_MAPPING,
	MESSAGE_COMM,
	MESSAGE_EXEC,
	MESSAGE_FORK,
	MESSAGE_EXIT,
	MESSAGE_OWN_PROCESS, /* its pid is one of the recorder's */
	MESSAGE_KERNEL_SYMBOL,
	MESSAGE_FORGET, /* sideband records were lost, so what is known of tasks is stale */
	MESSAGE_LOSS,
	MESSAGE_VCPU_TIME,
	MESSAGE_NOTE,		   /* a packed note follows the header */
	MESSAGE_ORIGIN,		   /* see origin.h */
	MESSAGE_GUEST_FIRST = 256, /* from here on, those of domain_message.h */
};

struct message {
	uint32_t type;
	uint32_t size; /* with this header; a multiple of 8 */
	uint64_t time;
};

struct source_message {
	struct message header;
	uint64_t period;
	uint64_t drain_interval;
	uint32_t flags;
	uint32_t stack_bytes;
	char name[16];
	char event[128];
	char unit[16];
};

struct domain_message {
	struct message header;
	uint32_t domid;
	uint32_t kind;
	uint64_t syscall_entry; /* 0 if unknown */
	bool image_is_given;	/* by the user; otherwise xenstore named it */
	bool idles_on_cpu;	/* Xen counts its waits for an interrupt as running */
	char name[256];
	char uuid[40];
	char image_path[MESSAGE_PATH_BYTES];
};

struct hypervisor_message {
	struct message header;
	struct build_id build_id;
};

enum sample_mode {
	MODE_USER,
	MODE_KERNEL,
	MODE_XEN,
	MODE_FOREIGN, /* perf saw some guest running, and cannot say which */
};

enum sample_flag {
	SAMPLE_CUT = 1 << 0,
	SAMPLE_STALE_ADDRESS = 1 << 1,	/* the mode is right, but the address is an earlier one */
	SAMPLE_HAS_STACK_COPY = 1 << 2, /* a struct stack_copy follows the addresses */
	/*
	 * Of a task outside the recorder's pid namespace, whose pid and tid are NO_NUMBER. If they
	 * are 0, it has no user side, and is either such a kernel thread or the idle task.
	 */
	SAMPLE_OUTSIDE_NAMESPACE = 1 << 3,
	SAMPLE_HAS_SNAPSHOT = 1 << 4, /* it has a stack copy, and ends with a guest_snapshot */
	SAMPLE_STALE_STACK = 1 << 5,  /* the guest ran on between its registers and the copy */
	/* One of the host's ends with MAX_REGISTERS of them. */
	SAMPLE_HAS_KERNEL_REGISTERS = 1 << 6,
	SAMPLE_HAS_LINKS = 1 << 7, /* a struct link_registers comes just before that end */
};

struct sample_message {
	struct message header;
	uint64_t weight;
	uint32_t source, domain;
	uint32_t pid, tid, cpu, vcpu;
	uint8_t mode;
	uint8_t flags;
	/*
	 * Innermost first: inner_frames in the sample's mode, then user_frames of the program that
	 * entered the kernel. The first of each run is exact, and the rest are return addresses.
	 */
	uint16_t inner_frames, user_frames;
	uint8_t cut;  /* with SAMPLE_CUT, a cut_reason; 0 from perf */
	uint8_t wait; /* a wait_kind, if the source knows it and has no kernel stack to show it */
	uint64_t addresses[];
};

enum stack_kind {
	STACK_OF_PROGRAM, /* from its stack pointer up */
	STACK_OF_KERNEL,  /* the one in use, from the stack pointer up */
	STACK_OF_TASK,	  /* all of a task's kernel stack, if another is in use */
	STACK_KINDS,
};

struct stack_range {
	uint64_t address;
	uint32_t size;
	uint32_t why_cut; /* the cut_reason of a stack that goes on beyond it */
};

/* Registers and stack bytes, as every source gives them to the stack walker. */
struct stack_copy {
	uint64_t registers[MAX_REGISTERS]; /* by the DWARF numbers of the kernel's architecture */
	uint32_t machine;		   /* ELF's number for that architecture */
	uint32_t word_size;		   /* of the code that was running */
	struct stack_range ranges[STACK_KINDS];
	const uint8_t *borrowed; /* in an import, the bytes may be left where they are; or NULL */
	uint8_t bytes[];	 /* of each range in turn */
};

static inline const struct stack_copy *sample_stack_copy(const struct sample_message *sample)
{
	const uint64_t *end = sample->addresses + sample->inner_frames + sample->user_frames;

	return sample->flags & SAMPLE_HAS_STACK_COPY ? (const struct stack_copy *)end : NULL;
}

static inline const uint64_t *sample_kernel_registers(const struct sample_message *sample)
{
	const uint64_t *end = (const void *)((const uint8_t *)sample + sample->header.size);

	return sample->flags & SAMPLE_HAS_KERNEL_REGISTERS ? end - MAX_REGISTERS : NULL;
}

/* A chain of frame pointers lacks the caller of a function that has no frame. 0 if not known. */
struct link_registers {
	uint64_t kernel, program;
};

static inline struct link_registers sample_links(const struct sample_message *sample)
{
	if (!(sample->flags & SAMPLE_HAS_LINKS))
		return (struct link_registers){ 0 };

	const void *end = (const uint8_t *)sample + sample->header.size;

	return ((const struct link_registers *)(sample_kernel_registers(sample) ?: end))[-1];
}

/* Code that the kernel has generated, or thrown away. */
struct kernel_symbol_message {
	struct message header;
	uint64_t latest; /* it happened between the header's time and this */
	uint64_t address;
	uint32_t size;
	bool is_bpf;
	bool is_removed;
	char name[];
};

/* A file is known by its build id, or else by its inode. */
struct mapping_message {
	struct message header;
	uint32_t pid, tid;
	uint64_t start, size, offset;
	uint64_t device, inode;
	uint64_t generation;  /* of the inode; 0 if unknown */
	uint64_t stamp_floor; /* a later write gives a file no earlier time than this; or 0 */
	uint64_t scan;	      /* not 0 if it was read from /proc: the same for all of one scan */
	struct build_id build_id;
	char path[];
};

/* Of MESSAGE_COMM, MESSAGE_EXEC, MESSAGE_FORK, MESSAGE_EXIT and MESSAGE_OWN_PROCESS. */
struct task_message {
	struct message header;
	uint32_t pid, tid;
	uint32_t parent_pid, parent_tid;
	char comm[COMM_BYTES];
};

struct loss_message {
	struct message header;
	struct loss loss;
};

struct vcpu_time_message {
	struct message header;
	struct vcpu_time vcpu_time;
};

/* Copies as much as fits into an array, with a NUL. */
#define SET_TEXT(array, text) set_text(array, sizeof(array), text)
void set_text(char *to, size_t size, const char *text);
