/* Reduces a rule of call frame information to a quick one, where that loses nothing. */
#include "quick.h"

struct quick_rule quick_rule_of(const struct cfi_rule *rule, const struct arch *arch)
{
	const struct quick_rule unfit = { .kind = QUICK_UNFIT };
	bool saves_address = false;

	if (!rule)
		return (struct quick_rule){ .kind = QUICK_NO_RULE };
	if (rule->is_outermost)
		return (struct quick_rule){ .kind = QUICK_OUTERMOST };
	if (arch->word_size != 8 || rule->general || rule->is_signal_frame ||
	    (rule->cfa_register != arch->registers.sp && rule->cfa_register != arch->registers.fp))
		return unfit;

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
