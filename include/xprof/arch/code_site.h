/*
 * What a function's code alone says of the registers at one of its calls or hypercalls. After a
 * hypercall the register that had its number has the result, so the number must be found that way.
 */
#pragma once

#include <xprof/arch/arch.h>

#define SITE_FUNCTION_MAX_BYTES (16U << 10)
#define SITE_SLOTS 8

/* Only the lower 32 bits of a value are followed. */
enum value_kind {
	VALUE_UNKNOWN,
	VALUE_CONSTANT,
	VALUE_STACK, /* the stack pointer at the function's entry, plus the number */
	VALUE_ENTRY, /* what the register of that number had at the entry */
	VALUE_COPY,  /* the same as every other copy of that number */
};

struct code_value {
	uint32_t kind;
	int32_t number;
};

static inline bool is_same_value(struct code_value a, struct code_value b)
{
	return a.kind != VALUE_UNKNOWN && a.kind == b.kind && a.number == b.number;
}

struct stack_slot {
	int32_t offset; /* from the stack pointer at the entry */
	struct code_value value;
};

struct code_state {
	struct code_value registers[MAX_REGISTERS]; /* by DWARF's numbers */
	struct stack_slot slots[SITE_SLOTS];
};

enum site_kind {
	SITE_OTHER,
	SITE_AT_HYPERCALL, /* which is about to be made, or was preempted */
	SITE_AFTER_HYPERCALL,
	SITE_AFTER_CALL, /* a direct one */
};

struct code_site {
	uint32_t kind;
	int64_t callee;		 /* from the function's start */
	struct code_state state; /* before that instruction, on every path to it */
};
