/* Searches a guest's memory, through the broker, for what identifies its kernel. */
#pragma once

#include "check.h"

struct witness {
	const struct broker_link *link;
	uint32_t domain;
	evidence_vec *evidence;
	bool saw_linux;
};

/* In all of these, an error means that the guest's memory cannot be read, and says why. */

/* Gathers what can be compared with this file. */
MUST_CHECK struct error *witness_for_file(struct witness *witness, const struct kernel_file *file);

/* Gathers the build id notes of the kernel that has code at this address. */
MUST_CHECK struct error *witness_notes(struct witness *witness, uint64_t address);

/* Gathers the page of code around this address, unless it is known or there is enough. */
MUST_CHECK struct error *witness_text(struct witness *witness, uint64_t address);
