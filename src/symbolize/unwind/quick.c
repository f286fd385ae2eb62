/* Reduces a rule of call frame information to a quick one, where that loses nothing. */
#include "quick.h"

static const struct quick_rule unfit = { .kind = QUICK_UNFIT };

static struct quick_rule quick_link_of(const struct cfi_rule *rule,
				       const struct arch_registers *numbers)
{
	const struct saved_register *fp = cfi_rule_saves(rule, numbers->fp);
	const struct saved_register *lowest = fp ?: cfi_rule_saves(rule, numbers->return_address);
	const bool from_fp = rule->cfa_register == numbers->fp;

	if ((fp ? !rule->keeps_frame_pointer : from_fp) ||
	    (lowest ? lowest->offset != (int16_t)lowest->offset : !rule->is_frameless))
		return unfit;
	if (!lowest)
		return (struct quick_rule){ rule->cfa_offset, 0, QUICK_IN_LINK };
	return (struct quick_rule){ rule->cfa_offset, (int16_t)lowest->offset,
				    from_fp ? QUICK_RECORD_FROM_FP
				    : fp    ? QUICK_RECORD
					    : QUICK_LINK_SAVED };
}

enum unwind_result unwind_by_quick_link(struct unwinder *unwinder, struct quick_rule rule)
{
	const struct arch *arch = unwinder->arch;
	const uint64_t offset = (uint64_t)(int64_t)rule.fp_offset;
	const bool has_record = rule.kind >= QUICK_RECORD;
	uint64_t cfa = (rule.kind == QUICK_RECORD_FROM_FP ? unwinder->fp : unwinder->sp) +
		       (uint64_t)(int64_t)rule.cfa_offset;
	uint64_t ip = unwinder->registers[arch->registers.return_address];

	if (unwinder->sp_is_vague && rule.kind != QUICK_RECORD_FROM_FP)
		cfa = has_record && unwinder_may_have_record(unwinder) ? unwinder->fp - offset : 0;
	if (rule.kind == QUICK_IN_LINK ? !unwinder->is_exact || cfa < unwinder->sp
				       : cfa <= unwinder->sp)
		return UNWIND_LOST;
	if (rule.kind != QUICK_IN_LINK &&
	    !stack_memory_read(&unwinder->stack,
			       cfa + offset + (has_record ? arch->frames.saved_ip : 0), &ip,
			       sizeof(ip)))
		return UNWIND_BEYOND_COPY;
	/* Go keeps it just below the stack pointer, where the copy does not reach. */
	if (has_record)
		stack_memory_read(&unwinder->stack, cfa + offset, &unwinder->fp,
				  sizeof(unwinder->fp));
	unwinder->ip = unwinder_strip(unwinder, ip);
	unwinder->sp = cfa;
	unwinder->is_exact = unwinder->sp_is_vague = false;
	return unwinder->ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
}

struct quick_rule quick_rule_of(const struct cfi_rule *rule, const struct arch *arch)
{
	bool saves_address = false;

	if (!rule)
		return (struct quick_rule){ .kind = QUICK_NO_RULE };
	if (rule->is_outermost)
		return (struct quick_rule){ .kind = QUICK_OUTERMOST };
	if (arch->word_size != 8 || rule->general || rule->is_signal_frame ||
	    (rule->cfa_register != arch->registers.sp && rule->cfa_register != arch->registers.fp))
		return unfit;
	if (arch_has_link_register(arch))
		return quick_link_of(rule, &arch->registers);

	struct quick_rule quick = {
		.cfa_offset = rule->cfa_offset,
		.kind = rule->cfa_register == arch->registers.fp ? QUICK_FROM_FP : QUICK_FROM_SP,
	};

	/* All lie below the return address, so none is beyond the copy unless that is. */
	for (size_t i = 0; i < rule->saved_count; i++) {
		struct saved_register saved = rule->saved[i];

		if (saved.offset > -8 || saved.offset < -INT16_MAX)
			return unfit;
		if (saved.number == arch->registers.fp)
			quick.fp_offset = (int16_t)saved.offset;
		saves_address |= saved.number == arch->registers.ip && saved.offset == -8;
	}
	return saves_address ? quick : unfit;
}
