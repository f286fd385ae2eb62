/* A vCPU's registers, the same for every kind of guest. */
#pragma once

#include <xprof/arch/arch.h>
#include <xprof/stream/guest_snapshot.h>

#include "control.h"
#include "memory/page_tables.h"
#include "session.h"

struct registers {
	uint64_t general[MAX_REGISTERS]; /* by host_arch's DWARF numbers */
	uint64_t cpu_area;		 /* the kernel's per-CPU base; 0 if unknown */
	uint64_t task_state; /* under the PV shim, the address of its TSS; otherwise 0 */
	/* On Arm, what tells a task: where Linux has the current one, and its kernel's stack. */
	uint64_t task, kernel_sp;
	bool in_kernel;
	bool is_64_bit;		/* the code that was running */
	uint64_t syscall_entry; /* 0 if there is none */
	struct paging paging;	/* with no levels unless its kernel is 64-bit */
};

/* The most that Xen writes for one vCPU. */
extern const size_t vcpu_context_bytes;

/* Sets what kind of guest it is, on which its registers depend. */
void guest_find_kind(const struct xen_handles *handles, const struct domain_info *info,
		     struct guest *guest);

/* The vCPUs whose registers one system call reads, and so the most that one pause is for. */
#define VCPUS_PER_READ 4

/* For one thread. */
struct register_reader {
	const struct xen_handles *handles;
	struct xen_batch batch; /* made at the first read */
	const struct xen_domctl *calls[VCPUS_PER_READ];
	size_t count;
};

static inline struct register_reader register_reader_on(const struct xen_handles *handles)
{
	return (struct register_reader){ .handles = handles };
}

void register_reader_deinit(struct register_reader *reader);

/* Empties the batch, with room for a pause and two calls a vCPU. False if memory ran out. */
bool register_reader_begin(struct register_reader *reader);
void register_reader_add(struct register_reader *reader, const struct guest *guest, uint32_t vcpu);

/* Once the batch has run: those of the vCPU that was added at that index. False as below. */
bool register_reader_get(const struct register_reader *reader, const struct guest *guest,
			 size_t index, struct registers *registers);

/* All of that for one. Xen pauses that vCPU for the call. False if it is offline, or the guest has
 * gone. */
bool registers_read(struct register_reader *reader, const struct guest *guest, uint32_t vcpu,
		    struct registers *registers);
