/* The task that a guest's CPU runs, copied from where its guest's plan says that it is. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "memory/page_tables.h"

/* A guest's memory, as one vCPU has it. */
struct vcpu_view {
	struct guest_pages *pages;
	const struct guest_plan *plan;
	struct paging own;    /* the tables that the vCPU is on */
	struct paging kernel; /* if known, the kernel's own: they outlast every process */
	uint64_t cpu_area;
};

bool vcpu_view_read(const struct vcpu_view *view, uint64_t address, void *to, size_t size);

#define VIEW_FIELD(view, address, field) vcpu_view_read(view, address, &(field), sizeof(field))

/* By the plan's array. The kernel may number its CPUs otherwise, so check what it leads to. */
void vcpu_view_find_cpu_area(struct vcpu_view *view, size_t vcpu);

/* Makes the lower half that of the address space whose field at that address is its table. */
void vcpu_view_enter_space(struct vcpu_view *view, uint64_t field);

struct task_copy {
	struct guest_snapshot snapshot; /* its task, and the stamp of modules */
	uint64_t stack;			/* the task's kernel stack; 0 if unknown */
	uint64_t cpu_area;
	bool has_switches;
	uint64_t switches;
};

void task_copy_read(struct task_copy *copy, const struct vcpu_view *view);

/* The same for any task, by its address. */
void task_copy_read_at(struct task_copy *copy, const struct vcpu_view *view, uint64_t task);

/* For a copy that was read while the guest ran: clears whatever may have changed since. */
void task_copy_confirm(struct task_copy *copy, const struct vcpu_view *view);
