/* Tells a Linux CPU that has nothing to do from the work that its idle task also does. */
#pragma once

#include "image.h"

/* Linux keeps the functions that put a CPU to sleep together, marked __cpuidle. */
#define IDLE_SECTION_START "__cpuidle_text_start"
#define IDLE_SECTION_END "__cpuidle_text_end"

/* Run-time addresses; zeroes if they are not known. */
struct idle_section {
	uint64_t start, end;
};

enum idle_role {
	CODE_WORKS,
	CODE_IDLES,	/* only the idle loop runs it */
	CODE_HYPERCALL, /* it makes any hypercall, so only its caller says which */
	CODE_SCHED_OP,	/* it makes the hypercall that blocks, polls or yields */
	CODE_POLLS,	/* as a caller: its hypercall blocks until an event comes */
	CODE_YIELDS,	/* as a caller: its sched_op does not block */
};

enum idle_role idle_role_of(const struct idle_section *section, struct location location);

static inline bool idle_needs_caller(enum idle_role innermost)
{
	return innermost == CODE_HYPERCALL || innermost == CODE_SCHED_OP;
}

/* For a sample of the idle task. An unknown caller is CODE_WORKS. */
bool is_idling(enum idle_role innermost, enum idle_role caller);

/* Whether this is where Linux waits for work without giving up its CPU, as with idle=poll. */
bool idle_spins_at(struct location location);
