/*
 * Nearly all 64-bit frames are found from the stack or frame pointer alone. A quick rule follows
 * only those two and the address, so a stack that meets any other rule must be unwound afresh.
 */
#pragma once

#include "unwinder.h"

enum quick_kind {
	QUICK_FROM_SP,
	QUICK_FROM_FP,
	QUICK_OUTERMOST,
	QUICK_NO_RULE,
	QUICK_UNFIT,
};

struct quick_rule {
	int32_t cfa_offset;
	int16_t fp_offset; /* from the CFA; 0 if the frame pointer is unchanged */
	uint8_t kind;
};

/* The rule may be NULL. */
struct quick_rule quick_rule_of(const struct unwind_rule *rule, uint32_t word_size);

/* As unwinder_step, with a rule that is not unfit. */
static inline enum unwind_result unwinder_step_quickly(struct unwinder *unwinder,
						       struct quick_rule rule)
{
	const struct register_numbers numbers = register_numbers_for(8);
	uint64_t *registers = unwinder->registers;

	if (rule.kind >= QUICK_OUTERMOST)
		return rule.kind == QUICK_OUTERMOST ? UNWIND_OUTERMOST
						    : unwinder_step(unwinder, NULL);

	uint64_t sp = registers[numbers.sp], fp = registers[numbers.fp], ip;
	uint64_t cfa = (rule.kind == QUICK_FROM_FP ? fp : sp) + (uint64_t)(int64_t)rule.cfa_offset;
	uint64_t end = cfa - unwinder->stack_address;
	uint64_t below = (uint64_t)-rule.fp_offset;

	if (cfa <= sp)
		return UNWIND_LOST;
	if (end < sizeof(ip) || end > unwinder->stack_size)
		return UNWIND_BEYOND_COPY;
	__builtin_memcpy(&ip, unwinder->stack + end - sizeof(ip), sizeof(ip));
	/* In an epilogue it has been popped already, from below what was copied. */
	if (below && below <= end)
		__builtin_memcpy(&registers[numbers.fp], unwinder->stack + end - below, sizeof(fp));
	registers[numbers.sp] = cfa;
	registers[numbers.ip] = ip;
	unwinder->is_exact = false;
	return ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
}
