/*
 * The one loop that walks stacks. An address space says what code is at an address and by which
 * method its frame is left, and the unwinder has the registers and the memory.
 */
#pragma once

#include "orc.h"
#include "quick.h"
#include "records_aarch64.h"

enum unwind_method {
	METHOD_NO_CODE,	      /* none is known at that address, so the last step went astray */
	METHOD_NONE,	      /* the walk ends here, for the reason in why_cut */
	METHOD_FRAME_POINTER, /* or the link register, if the function's extent shows that */
	METHOD_LINK,	      /* the link register alone */
	METHOD_CFI,
	METHOD_QUICK,
	METHOD_ORC,
	METHOD_LINUX_RECORD,
};

/* How to get from a frame to its caller's. */
struct frame_rule {
	enum unwind_method method;
	/* Should the caller not be found. CUT_NONE: a root, if it is a table that led here. */
	enum cut_reason why_cut;
	/* JIT code may have a zero where a frame pointer would be, and a caller all the same. */
	bool may_be_outermost;
	bool may_skip_callers; /* the frame pointer may be that of some outer frame */
	union {
		const struct cfi_rule *cfi;
		struct quick_rule quick;
		struct orc_rule orc;
		bool in_entry_code;	/* for Linux's record */
		struct extent function; /* for a frame pointer or the link register */
	};
};

/* An address space: it takes note of the unwinder's frame. The innermost has depth 0. */
typedef struct frame_rule visit_frame_fn(void *space, const struct unwinder *unwinder,
					 size_t depth);

static inline struct frame_rule end_of_walk(enum cut_reason why_cut)
{
	return (struct frame_rule){ .method = METHOD_NONE, .why_cut = why_cut };
}

/* Without a table the frame pointer may be any value, so the frame gets the blame. */
static inline enum cut_reason why_walk_ends(const struct unwinder *unwinder,
					    enum unwind_result result, enum cut_reason of_frame)
{
	const enum stack_kind kind = unwinder->in_kernel ? STACK_OF_KERNEL : STACK_OF_PROGRAM;
	const enum cut_reason of_copy = unwinder->copy->ranges[kind].why_cut;
	const bool had_table = of_frame == CUT_UNWIND_FAILED;

	if (result == UNWIND_BEYOND_COPY && (had_table || of_copy == CUT_END_OF_COPY))
		return of_copy;
	return result == UNWIND_CALLER && had_table ? CUT_NO_MAPPING : of_frame;
}

/*
 * Visits frames from the unwinder's on, and says why the stack is not whole. It is inlined so that
 * visit can be too, which leaves of the loop only the methods that this address space uses.
 */
__attribute__((always_inline)) static inline enum cut_reason
walk_stack(struct unwinder *unwinder, visit_frame_fn *visit, void *space, size_t max_frames)
{
	enum cut_reason why_cut = CUT_NO_MAPPING;
	size_t on_trial = SIZE_MAX; /* the depth of a caller that the link register suggested */

	for (size_t depth = 0; depth < max_frames; depth++) {
		struct frame_rule rule = visit(space, unwinder, depth);
		enum unwind_result result = UNWIND_LOST;

		switch (rule.method) {
		case METHOD_NO_CODE:
			if (depth != on_trial)
				return why_walk_ends(unwinder, UNWIND_CALLER, why_cut);
			/* A function that has a record may use that register for anything. */
			on_trial = SIZE_MAX;
			depth--;
			rule.why_cut = why_cut;
			result = unwind_by_frame_pointer(unwinder);
			break;
		case METHOD_NONE:
			return rule.why_cut;
		case METHOD_FRAME_POINTER:
			if (!unwinder->is_exact ||
			    !unwinder_has_only_link(unwinder, rule.function)) {
				result = unwind_by_frame_pointer(unwinder);
				break;
			}
			on_trial = depth + 1;
			__attribute__((fallthrough));
		case METHOD_LINK:
			result = unwind_by_link(unwinder, rule.function);
			break;
		case METHOD_CFI:
			result = unwind_by_cfi(unwinder, rule.cfi);
			break;
		case METHOD_QUICK:
			result = unwind_by_quick_rule(unwinder, rule.quick);
			break;
		case METHOD_LINUX_RECORD:
			result = unwind_by_linux_record(unwinder, rule.in_entry_code);
			break;
		case METHOD_ORC:
			result = unwind_by_orc(unwinder, rule.orc);
			break;
		}
		if (result == UNWIND_CALLER) {
			why_cut = rule.why_cut;
			continue;
		}
		if (result == UNWIND_OUTERMOST && rule.may_be_outermost)
			return CUT_NONE;
		/* A step that went astray may have found a pointer to a function. */
		if (!rule.why_cut && !unwinder->in_kernel)
			return why_cut == CUT_UNWIND_FAILED ? CUT_NONE : why_cut;
		return why_walk_ends(unwinder, result, rule.why_cut);
	}
	return CUT_OWN_DEPTH;
}
