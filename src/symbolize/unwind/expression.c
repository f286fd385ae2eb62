/* The DWARF expressions that describe frames. None branches, so each ends. */
#include "unwinder.h"

#include <dwarf.h>

#define STACK_SLOTS 16

struct machine {
	uint64_t slots[STACK_SLOTS];
	size_t depth;
	bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth < STACK_SLOTS)
		machine->slots[machine->depth++] = value;
	else
		machine->failed = true;
}

static uint64_t pop(struct machine *machine)
{
	machine->failed |= !machine->depth;
	return machine->depth ? machine->slots[--machine->depth] : 0;
}

static void push_register(struct machine *machine, const struct unwinder *unwinder, uint64_t number,
			  uint64_t offset)
{
	if (number <= unwinder->numbers.ip)
		push(machine, unwinder->registers[number] + offset);
	else
		machine->failed = true;
}

static void apply_binary(struct machine *machine, uint8_t atom)
{
	uint64_t b = pop(machine);
	uint64_t a = pop(machine);

	switch (atom) {
	case DW_OP_plus:
		return push(machine, a + b);
	case DW_OP_minus:
		return push(machine, a - b);
	case DW_OP_mul:
		return push(machine, a * b);
	case DW_OP_and:
		return push(machine, a & b);
	case DW_OP_or:
		return push(machine, a | b);
	case DW_OP_xor:
		return push(machine, a ^ b);
	case DW_OP_shl:
		return push(machine, b < 64 ? a << b : 0);
	case DW_OP_shr:
		return push(machine, b < 64 ? a >> b : 0);
	case DW_OP_ge:
		return push(machine, (int64_t)a >= (int64_t)b);
	case DW_OP_gt:
		return push(machine, (int64_t)a > (int64_t)b);
	case DW_OP_le:
		return push(machine, (int64_t)a <= (int64_t)b);
	case DW_OP_lt:
		return push(machine, (int64_t)a < (int64_t)b);
	case DW_OP_eq:
		return push(machine, a == b);
	case DW_OP_ne:
		return push(machine, a != b);
	case DW_OP_swap:
		push(machine, b);
		return push(machine, a);
	default:
		machine->failed = true;
	}
}

static void apply(struct machine *machine, const struct unwinder *unwinder, const Dwarf_Op *op,
		  uint64_t cfa)
{
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		push(machine, op->atom - DW_OP_lit0);
	} else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
		push(machine, op->number);
	} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
		push_register(machine, unwinder, op->atom - DW_OP_breg0, op->number);
	} else if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx) {
		push_register(machine, unwinder, op->number,
			      op->atom == DW_OP_bregx ? op->number2 : 0);
	} else if (op->atom == DW_OP_call_frame_cfa) {
		push(machine, cfa);
	} else if (op->atom == DW_OP_plus_uconst) {
		push(machine, pop(machine) + op->number);
	} else if (op->atom == DW_OP_drop) {
		pop(machine);
	} else if (op->atom == DW_OP_dup) {
		uint64_t top = pop(machine);

		push(machine, top);
		push(machine, top);
	} else if (op->atom != DW_OP_stack_value && op->atom != DW_OP_nop) {
		apply_binary(machine, op->atom);
	}
}

enum unwind_result unwinder_evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops,
				     size_t count, uint64_t cfa, uint64_t *value)
{
	const uint64_t mask = unwinder->word_size == 4 ? UINT32_MAX : UINT64_MAX;
	struct machine machine = { 0 };

	for (size_t i = 0; i < count && !machine.failed; i++) {
		uint64_t word;

		if (ops[i].atom != DW_OP_deref)
			apply(&machine, unwinder, &ops[i], cfa);
		else if (unwinder_read(unwinder, pop(&machine) & mask, &word))
			push(&machine, word);
		else
			return UNWIND_BEYOND_COPY;
	}
	*value = pop(&machine) & mask;
	return machine.failed ? UNWIND_LOST : UNWIND_CALLER;
}
