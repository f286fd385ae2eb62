/* What the resolver may ask about a guest. The broker passes it to the Xen folder, unread. */
#pragma once

#include <errno.h>

#include <xprof/arch/paging.h>
#include <xprof/stream/guest_objects.h>

#define BANNER_BYTES 256
#define PLAN_STACK_MAX_BYTES (64U << 10)

/* How to find and read the threads that are not running. */
struct thread_plan {
	uint64_t first_task;		     /* 0 if they cannot be read */
	uint32_t processes, threads, signal; /* in a task: two links, and its process's own part */
	uint32_t thread_head;		     /* in that part */
	uint32_t state, on_cpu;
	uint32_t voluntary, involuntary; /* its counts of switches */
	uint32_t page_table;		 /* in an address space */
	uint32_t saved_fp, saved_ip;	 /* in a task; 0 if a switch leaves them on its stack */
	uint32_t generation; /* it changes when the resolver has forgotten their stacks */
	uint64_t pid_table;  /* the address of the pointer to its root; or 0 */
	uint32_t node_shift, node_slots; /* in one of its nodes */
	uint32_t pid_task, pid_link;	 /* in a pid, and where that points in a task */
};

/*
 * Where the collector finds what it copies with each sample. It follows these numbers blindly, and
 * all zeroes asks for nothing.
 */
struct guest_plan {
	uint64_t kernel_root;	/* the address of a page table that lasts as long as the kernel */
	uint64_t banner;	/* the address of its name and release: kexec puts another there */
	uint64_t modules_stamp; /* the address of a count of module loads and unloads */
	uint64_t bpf_stamp;	/* the same for BPF programs */
	uint32_t stack_bytes;	/* the size of a kernel stack */
	/*
	 * If not 0, stacks are not worth a pause yet. One in this many is copied while the guest
	 * runs, so that the resolver can see whether they could be walked.
	 */
	uint32_t probe_period;

	/* A sample in this range of code gets its registers and the top of its stack. */
	uint64_t hypercalls_start, hypercalls_end;

	/* If no register leads to a CPU's own area: an array of their distances from an origin. */
	uint64_t cpu_areas, cpu_area_origin;

	uint32_t has_tasks;
	uint64_t current_task;			      /* from the CPU's own area */
	uint32_t pid, tid, comm, stack, saved_sp, mm; /* in a task */
	/* The CPU's count of task switches, from its own area. If 0, tasks need a pause. */
	uint64_t switches;
	struct thread_plan threads;

	uint32_t has_programs;
	uint32_t mm_id, mm_users, mm_root; /* in an address space */
	uint32_t mm_flushes;		   /* too; 0 if the kernel does not count them */
	uint32_t user_sp, user_fp; /* in a task's kernel stack, once it has left its program */
	struct object_plan objects;
};

enum guest_request_type {
	GUEST_READ,   /* pages, address: whole pages of the kernel's memory, in the window */
	GUEST_PLAN,   /* plan */
	GUEST_OPEN,   /* root, and the request's path: an ELF or JIT file under --guest-root */
	GUEST_GATHER, /* pages, scattered: as GUEST_READ, and copied in that order */
};

#define GATHER_PAGES 64

struct guest_request {
	uint32_t domain;
	uint32_t pages;
	uint64_t address;
	uint32_t type;
	uint32_t root; /* an index into the options */
	struct guest_plan plan;
	uint64_t scattered[GATHER_PAGES];
};

#define WINDOW_PAGES 512

/* Whole pages of a guest kernel's virtual memory. The collector only ever writes it. */
struct guest_window {
	uint8_t pages[WINDOW_PAGES][XEN_PAGE_BYTES];
	bool present[WINDOW_PAGES];
	/* Nothing is mapped from the end of the request up to here; 0: to the top. */
	uint64_t resume;
	uint8_t page_bits; /* as in struct paging */
};
