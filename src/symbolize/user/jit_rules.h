/* How to leave the frames of one process's JIT code. */
#pragma once

#include <xprof/stream/request.h>

#include "jit_table.h"
#include "unwind/cfi.h"

/* All zeroes, but for the first three, is a new one. deinit leaves those. */
struct jit_rules {
	const struct arch *arch;
	const struct broker_link *link; /* set only for Python, whose memory is read for stubs */
	uint32_t task;
	struct map compiled; /* by address */
	struct map pages;    /* copies, by address */
	struct arena arena;
	struct cfi_rule of_stub;
};

void jit_rules_deinit(struct jit_rules *rules);

/*
 * The rule lasts until the next call. function is the one at the address, or NULL if that is not
 * known yet. NULL if nothing describes the code.
 */
const struct cfi_rule *jit_rules_find(struct jit_rules *rules, const struct jit_function *function,
				      uint64_t address);
