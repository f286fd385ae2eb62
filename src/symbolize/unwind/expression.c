/* The DWARF expressions that describe frames. None branches, so each ends. */
#include <dwarf.h>

#include "cfi.h"

#define STACK_SLOTS 16

struct evaluator {
	uint64_t slots[STACK_SLOTS];
	size_t depth;
	bool failed;
};

static void push(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth < STACK_SLOTS)
		evaluator->slots[evaluator->depth++] = value;
	else
		evaluator->failed = true;
}

static uint64_t pop(struct evaluator *evaluator)
{
	evaluator->failed |= !evaluator->depth;
	return evaluator->depth ? evaluator->slots[--evaluator->depth] : 0;
}

static void push_register(struct evaluator *evaluator, const struct unwinder *unwinder,
			  uint64_t number, uint64_t offset)
{
	if (number < unwinder->arch->registers.count)
		push(evaluator, unwinder->registers[number] + offset);
	else
		evaluator->failed = true;
}

static void apply_binary(struct evaluator *evaluator, uint8_t atom)
{
	uint64_t b = pop(evaluator);
	uint64_t a = pop(evaluator);

	switch (atom) {
	case DW_OP_plus:
		return push(evaluator, a + b);
	case DW_OP_minus:
		return push(evaluator, a - b);
	case DW_OP_mul:
		return push(evaluator, a * b);
	case DW_OP_and:
		return push(evaluator, a & b);
	case DW_OP_or:
		return push(evaluator, a | b);
	case DW_OP_xor:
		return push(evaluator, a ^ b);
	case DW_OP_shl:
		return push(evaluator, b < 64 ? a << b : 0);
	case DW_OP_shr:
		return push(evaluator, b < 64 ? a >> b : 0);
	case DW_OP_ge:
		return push(evaluator, (int64_t)a >= (int64_t)b);
	case DW_OP_gt:
		return push(evaluator, (int64_t)a > (int64_t)b);
	case DW_OP_le:
		return push(evaluator, (int64_t)a <= (int64_t)b);
	case DW_OP_lt:
		return push(evaluator, (int64_t)a < (int64_t)b);
	case DW_OP_eq:
		return push(evaluator, a == b);
	case DW_OP_ne:
		return push(evaluator, a != b);
	case DW_OP_swap:
		push(evaluator, b);
		return push(evaluator, a);
	default:
		evaluator->failed = true;
	}
}

static void apply(struct evaluator *evaluator, const struct unwinder *unwinder, const Dwarf_Op *op,
		  uint64_t cfa)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		push(evaluator, op->atom - DW_OP_lit0);
	} else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
		push(evaluator, op->number);
	} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
		push_register(evaluator, unwinder, op->atom - DW_OP_breg0, op->number);
	} else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
		push_register(evaluator, unwinder, op->number,
			      op->atom == DW_OP_bregx ? op->number2 : 0);
	} else if (op->atom == DW_OP_call_frame_cfa) {
		push(evaluator, cfa);
	} else if (op->atom == DW_OP_plus_uconst) {
		push(evaluator, pop(evaluator) + op->number);
	} else if (op->atom == DW_OP_drop) {
		pop(evaluator);
	} else if (op->atom == DW_OP_dup) {
		uint64_t top = pop(evaluator);

		push(evaluator, top);
		push(evaluator, top);
	} else if (op->atom != DW_OP_stack_value && op->atom != DW_OP_nop) {
		apply_binary(evaluator, op->atom);
	}
}

enum unwind_result cfi_evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops, size_t count,
				uint64_t cfa, uint64_t *value)
{
	const uint64_t mask = unwinder->word_size == 4 ? UINT32_MAX : UINT64_MAX;
	struct evaluator evaluator = { 0 };

	for (size_t i = 0; i < count && !evaluator.failed; i++) {
		uint64_t word;

		if (ops[i].atom != DW_OP_deref)
			apply(&evaluator, unwinder, &ops[i], cfa);
		else if (unwinder_read_word(unwinder, pop(&evaluator) & mask, &word))
			push(&evaluator, word);
		else
			return UNWIND_BEYOND_COPY;
	}
	*value = pop(&evaluator) & mask;
	return evaluator.failed ? UNWIND_LOST : UNWIND_CALLER;
}
