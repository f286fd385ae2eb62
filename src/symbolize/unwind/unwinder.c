#include "unwinder.h"

#include <dwarf.h>
#include <string.h>

/* A frame pointer further up than this is some other value that the register happens to hold. */
#define MAX_FRAME_BYTES (1U << 20)

void unwinder_init(struct unwinder *unwinder, const struct stack_copy *copy)
{
	memcpy(unwinder->registers, copy->registers, sizeof(copy->registers));
	unwinder->numbers = register_numbers_for(copy->word_size);
	unwinder->word_size = copy->word_size;
	unwinder->is_exact = true;
	unwinder->stack = copy->borrowed ?: copy->bytes;
	unwinder->stack_address = copy->registers[unwinder->numbers.sp];
	unwinder->stack_size = copy->size;
}

/* In an epilogue the rules still place a popped register in the stack, below what was copied. */
static bool restore(const struct unwinder *unwinder, uint8_t number, uint64_t address,
		    uint64_t *value)
{
	return unwinder_read(unwinder, address, value) ||
	       (number != unwinder->numbers.ip && address < unwinder->stack_address);
}

static enum unwind_result step_simple(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	uint64_t *registers = unwinder->registers;
	uint64_t cfa = registers[rule->cfa_register] + (uint64_t)(int64_t)rule->cfa_offset;

	if (cfa <= registers[unwinder->numbers.sp])
		return UNWIND_LOST;
	for (size_t i = 0; i < rule->saved_count; i++) {
		struct saved_register saved = rule->saved[i];

		if (!restore(unwinder, saved.number, cfa + (uint64_t)(int64_t)saved.offset,
			     &registers[saved.number]))
			return UNWIND_BEYOND_COPY;
	}
	registers[unwinder->numbers.sp] = cfa;
	return UNWIND_CALLER;
}

static enum unwind_result recover(const struct unwinder *unwinder, Dwarf_Frame *frame,
				  uint8_t number, uint64_t cfa, uint64_t *value)
{
	Dwarf_Op room[3], *ops;
	uint64_t result;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) < 0)
		return UNWIND_LOST;
	if (!count)
		return UNWIND_CALLER;

	enum unwind_result outcome = unwinder_evaluate(unwinder, ops, count, cfa, &result);

	if (outcome != UNWIND_CALLER)
		return outcome;
	if (ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx)
		*value = result;
	else if (!restore(unwinder, number, result, value))
		return UNWIND_BEYOND_COPY;
	return UNWIND_CALLER;
}

static enum unwind_result step_general(struct unwinder *unwinder, Dwarf_Frame *frame)
{
	uint64_t caller[DWARF_REGISTERS];
	uint64_t cfa;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) < 0)
		return UNWIND_LOST;

	enum unwind_result result = unwinder_evaluate(unwinder, ops, count, 0, &cfa);

	if (result != UNWIND_CALLER)
		return result;
	memcpy(caller, unwinder->registers, sizeof(caller));
	caller[unwinder->numbers.sp] = cfa;
	for (uint8_t number = 0; result == UNWIND_CALLER && number <= unwinder->numbers.ip;
	     number++)
		result = recover(unwinder, frame, number, cfa, &caller[number]);
	if (result == UNWIND_CALLER && memcmp(caller, unwinder->registers, sizeof(caller)) == 0)
		return UNWIND_LOST;
	memcpy(unwinder->registers, caller, sizeof(caller));
	return result;
}

static enum unwind_result step_by_frame_pointer(struct unwinder *unwinder)
{
	const struct register_numbers numbers = unwinder->numbers;
	uint64_t *registers = unwinder->registers;
	uint64_t frame = registers[numbers.fp];

	if (!frame)
		return UNWIND_OUTERMOST;
	if (frame % unwinder->word_size || frame - registers[numbers.sp] > MAX_FRAME_BYTES)
		return UNWIND_LOST;
	if (!unwinder_read(unwinder, frame, &registers[numbers.fp]) ||
	    !unwinder_read(unwinder, frame + unwinder->word_size, &registers[numbers.ip]))
		return UNWIND_BEYOND_COPY;
	registers[numbers.sp] = frame + 2 * unwinder->word_size;
	return UNWIND_CALLER;
}

enum unwind_result unwinder_step(struct unwinder *unwinder, const struct unwind_rule *rule)
{
	if (rule && rule->is_outermost)
		return UNWIND_OUTERMOST;

	enum unwind_result result = !rule	    ? step_by_frame_pointer(unwinder)
				    : rule->general ? step_general(unwinder, rule->general)
						    : step_simple(unwinder, rule);

	unwinder->is_exact = rule && rule->is_signal_frame;
	if (result == UNWIND_CALLER && !unwinder->registers[unwinder->numbers.ip])
		return UNWIND_OUTERMOST;
	return result;
}
