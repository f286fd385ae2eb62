/* Finds the hypercalls that a guest's samples are in, from the code in its memory. */
#pragma once

#include "kernel/hypercalls.h"

struct guest_symbols;

/* All zeroes is a new one. */
struct guest_hypercalls {
	struct site_cache cache;
	struct address_range code; /* where it has been seen to make them */
	uint64_t moved_at;

	/* For a kernel other than a Linux that was read. */
	struct map sightings; /* by address */
	uint32_t vain_looks;
};

/* For a sample that has just been resolved. False unless it is in a hypercall. */
bool guest_find_hypercall(struct guest_symbols *guest, const struct sample_message *sample,
			  struct hypercall *hypercall);

void guest_hypercalls_deinit(struct guest_hypercalls *hypercalls);
