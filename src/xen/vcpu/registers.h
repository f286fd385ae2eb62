/* A vCPU's registers, the same for every kind of guest. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "memory/page_tables.h"
#include "session.h"

struct registers {
	uint64_t general[DWARF_REGISTERS]; /* by DWARF's numbers for x86-64 */
	uint64_t cpu_area;		   /* the kernel's GS base; 0 if that cannot be told */
	bool in_kernel;
	bool is_64_bit;		/* the code that was running */
	uint64_t syscall_entry; /* 0 if there is none */
	struct paging paging;	/* with no levels unless the guest is in long mode */
};

/*
 * For one thread. libxenctrl would map and unmap a buffer on each call, at twice the call's
 * cost.
 */
struct register_reader {
	const struct xen_handles *handles;
	struct context_call *call;
};

static inline struct register_reader register_reader_on(const struct xen_handles *handles)
{
	return (struct register_reader){ handles, NULL };
}

void register_reader_deinit(struct register_reader *reader);

/* Xen pauses that vCPU for the call. False if it is offline, or the guest has gone. */
bool registers_read(struct register_reader *reader, const struct guest *guest, uint32_t vcpu,
		    struct registers *registers);
