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
	bool in_kernel;
	bool is_64_bit;		/* the code that was running */
	uint64_t syscall_entry; /* 0 if there is none */
	struct paging paging;	/* with no levels unless its kernel is 64-bit */
};

/* For one thread. */
struct register_reader {
	const struct xen_handles *handles;
	struct xen_batch batch; /* made at the first read */
};

static inline struct register_reader register_reader_on(const struct xen_handles *handles)
{
	return (struct register_reader){ .handles = handles };
}

void register_reader_deinit(struct register_reader *reader);

/* Xen pauses that vCPU for the call. False if it is offline, or the guest has gone. */
bool registers_read(struct register_reader *reader, const struct guest *guest, uint32_t vcpu,
		    struct registers *registers);
