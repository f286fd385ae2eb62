/* Moves an unwinder to the caller by a rule of call frame information. */
#include <dwarf.h>
#include <string.h>

#include "cfi.h"

/* In an epilogue the rules still place a popped register in the stack, below what was copied. */
static inline bool restore(const struct unwinder *unwinder, uint8_t number, uint64_t address,
			   uint64_t *value)
{
	return unwinder_read_word(unwinder, address, value) ||
	       (number != unwinder->arch->registers.return_address &&
		address < unwinder->stack.address);
}

/* 0 if it is not known. */
static uint64_t cfa_of(const struct unwinder *unwinder, const struct cfi_rule *rule)
{
	const struct arch_registers *numbers = &unwinder->arch->registers;

	if (!unwinder->sp_is_vague || rule->cfa_register != numbers->sp)
		return unwinder->registers[rule->cfa_register] +
		       (uint64_t)(int64_t)rule->cfa_offset;

	const struct saved_register *record = cfi_rule_saves(rule, numbers->fp);

	return record && rule->keeps_frame_pointer && unwinder_may_have_record(unwinder)
		       ? unwinder->fp - (uint64_t)(int64_t)record->offset
		       : 0;
}

static enum unwind_result step_simple(struct unwinder *unwinder, const struct cfi_rule *rule)
{
	const uint64_t cfa = cfa_of(unwinder, rule);
	const bool returns_by_link = rule->is_frameless && arch_has_link_register(unwinder->arch);

	/* Only a function that was interrupted can have its caller there, and no frame at all. */
	if (returns_by_link ? !unwinder->is_exact || cfa < unwinder->sp : cfa <= unwinder->sp)
		return UNWIND_LOST;
	for (size_t i = 0; i < rule->saved_count; i++) {
		struct saved_register saved = rule->saved[i];

		if (!restore(unwinder, saved.number, cfa + (uint64_t)(int64_t)saved.offset,
			     &unwinder->registers[saved.number]))
			return UNWIND_BEYOND_COPY;
	}
	unwinder->registers[unwinder->arch->registers.sp] = cfa;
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

	enum unwind_result outcome = cfi_evaluate(unwinder, ops, count, cfa, &result);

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
	const struct arch_registers *numbers = &unwinder->arch->registers;
	uint64_t caller[MAX_REGISTERS];
	uint64_t cfa;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) < 0)
		return UNWIND_LOST;

	enum unwind_result result = cfi_evaluate(unwinder, ops, count, 0, &cfa);

	if (result != UNWIND_CALLER)
		return result;
	memcpy(caller, unwinder->registers, sizeof(caller));
	caller[numbers->sp] = cfa;
	for (uint8_t number = 0; result == UNWIND_CALLER && number < numbers->count; number++)
		result = recover(unwinder, frame, number, cfa, &caller[number]);
	if (result == UNWIND_CALLER && memcmp(caller, unwinder->registers, sizeof(caller)) == 0)
		return UNWIND_LOST;
	memcpy(unwinder->registers, caller, sizeof(caller));
	return result;
}

enum unwind_result unwind_by_cfi(struct unwinder *unwinder, const struct cfi_rule *rule)
{
	if (rule->is_outermost)
		return UNWIND_OUTERMOST;
	if (rule->is_signal_context)
		return unwind_by_signal_context(unwinder);

	const struct arch_registers *numbers = &unwinder->arch->registers;

	if (rule->general && unwinder->sp_is_vague && rule->cfa_register != numbers->fp)
		return UNWIND_LOST;
	unwinder_store_pointers(unwinder);

	const enum unwind_result result =
		rule->general ? step_general(unwinder, rule->general) : step_simple(unwinder, rule);

	if (result != UNWIND_CALLER)
		return result;
	unwinder_load_pointers(unwinder);
	if (arch_has_link_register(unwinder->arch))
		unwinder->ip =
			unwinder_strip(unwinder, unwinder->registers[numbers->return_address]);
	unwinder->sp_is_vague = false;
	unwinder->is_exact = rule->is_signal_frame;
	return unwinder->ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
}
