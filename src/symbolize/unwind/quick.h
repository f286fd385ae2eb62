/*
 * Nearly all 64-bit frames are found from the stack or frame pointer alone. A quick rule follows
 * only those two and the address, so a stack that meets any other rule must be unwound afresh.
 */
#pragma once

#include "cfi.h"

enum quick_kind {
	QUICK_FROM_SP,
	QUICK_FROM_FP,
	QUICK_OUTERMOST,
	QUICK_NO_RULE,
	QUICK_UNFIT,
	/* Where a call leaves its address in a register. These count from sp, unless they say. */
	QUICK_IN_LINK,
	QUICK_LINK_SAVED, /* at fp_offset, and the frame pointer is unchanged */
	QUICK_RECORD,
	QUICK_RECORD_FROM_FP,
};

struct quick_rule {
	int32_t cfa_offset;
	int16_t fp_offset; /* from the CFA; 0 if the frame pointer is unchanged */
	uint8_t kind;
};

/* rule is NULL for an address that has none. */
struct quick_rule quick_rule_of(const struct cfi_rule *rule, const struct arch *arch);

enum unwind_result unwind_by_quick_link(struct unwinder *unwinder, struct quick_rule rule);

/* As unwind_by_cfi, in a program, with a rule that is not unfit. */
static inline enum unwind_result unwind_by_quick_rule(struct unwinder *unwinder,
						      struct quick_rule rule)
{
	const struct stack_memory *stack = &unwinder->stack;

	if (rule.kind >= QUICK_OUTERMOST) {
		if (rule.kind == QUICK_OUTERMOST)
			return UNWIND_OUTERMOST;
		return rule.kind == QUICK_NO_RULE ? unwind_by_frame_pointer(unwinder)
						  : unwind_by_quick_link(unwinder, rule);
	}

	const uint64_t cfa = (rule.kind == QUICK_FROM_FP ? unwinder->fp : unwinder->sp) +
			     (uint64_t)(int64_t)rule.cfa_offset;
	const uint64_t end = cfa - stack->address;
	const uint64_t below = (uint64_t)-rule.fp_offset;
	uint64_t ip;

	if (cfa <= unwinder->sp)
		return UNWIND_LOST;
	if (end < sizeof(ip) || end > stack->size)
		return UNWIND_BEYOND_COPY;
	__builtin_memcpy(&ip, stack->bytes + end - sizeof(ip), sizeof(ip));
	/* In an epilogue it has been popped already, from below what was copied. */
	if (below && below <= end)
		__builtin_memcpy(&unwinder->fp, stack->bytes + end - below, sizeof(unwinder->fp));
	unwinder->sp = cfa;
	unwinder->ip = ip;
	unwinder->is_exact = false;
	return ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
}
