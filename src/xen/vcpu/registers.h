/* A vCPU's registers, the same for every kind of guest. */
#pragma once

#include "memory/page_tables.h"
#include "session.h"

struct registers {
	uint64_t ip, sp, frame_pointer;
	bool in_kernel;
	bool is_64_bit;		/* the code that was running */
	uint64_t syscall_entry; /* 0 if there is none */
	struct paging paging;	/* with no levels unless the guest is in long mode */
};

/* Xen pauses that vCPU for the call. False if it is offline, or the guest has gone. */
bool registers_read(const struct xen_handles *handles, const struct guest *guest, uint32_t vcpu,
		    struct registers *registers);
