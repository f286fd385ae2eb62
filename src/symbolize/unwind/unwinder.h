/* Steps from frame to frame of one sample, in the bytes of its stack that were copied. */
#pragma once

#include "cfi.h"

struct unwinder {
	uint64_t registers[DWARF_REGISTERS];
	struct register_numbers numbers;
	uint32_t word_size;
	bool is_exact; /* the address is where it was interrupted, not one to return to */
	const uint8_t *stack;
	uint64_t stack_address, stack_size;
};

enum unwind_result {
	UNWIND_CALLER,
	UNWIND_OUTERMOST,
	UNWIND_BEYOND_COPY, /* the caller's frame was not copied */
	UNWIND_LOST,
};

/*
 * Why a stack ends after a step, if it is not whole; after UNWIND_CALLER, that no code is known
 * at the caller's address. lost is the frame's own reason, and beyond says why the copy ended.
 */
static inline enum cut_reason unwind_why_cut(enum unwind_result result, enum cut_reason lost,
					     enum cut_reason beyond)
{
	/* Without a rule, the frame pointer's register may have held anything. */
	const bool had_rule = lost == CUT_UNWIND_FAILED;

	if (result == UNWIND_OUTERMOST)
		return CUT_NONE;
	if (result == UNWIND_BEYOND_COPY && (had_rule || beyond == CUT_END_OF_COPY))
		return beyond;
	return result == UNWIND_CALLER && had_rule ? CUT_NO_MAPPING : lost;
}

void unwinder_init(struct unwinder *unwinder, const struct stack_copy *copy);

/* The address to look up for this frame: a return address is moved back into its call. */
static inline uint64_t unwinder_address(const struct unwinder *unwinder)
{
	return unwinder->registers[unwinder->numbers.ip] - !unwinder->is_exact;
}

/* Moves to the caller by the rule, or by the frame pointer if that is NULL. */
enum unwind_result unwinder_step(struct unwinder *unwinder, const struct unwind_rule *rule);

static inline bool unwinder_read(const struct unwinder *unwinder, uint64_t address, uint64_t *value)
{
	uint64_t within = address - unwinder->stack_address;

	if (within >= unwinder->stack_size || unwinder->stack_size - within < unwinder->word_size)
		return false;
	*value = 0;
	if (unwinder->word_size == 8)
		__builtin_memcpy(value, unwinder->stack + within, 8);
	else
		__builtin_memcpy(value, unwinder->stack + within, 4);
	return true;
}

/* expression.c: the value of a DWARF expression, as UNWIND_CALLER or the reason there is none. */
enum unwind_result unwinder_evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops,
				     size_t count, uint64_t cfa, uint64_t *value);
