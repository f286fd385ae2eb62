/* Walks copied stacks by their frame pointers, only to count how many are chains. */
#include "chain_finder.h"

#define MAX_CHAIN_FRAMES 256
#define MAX_CALL_DISTANCE (UINT64_C(1) << 31)
#define HITS_TO_BEGIN 3
#define MISSES_TO_END 64
#define LONGEST_PROBE_PERIOD 256
#define PROBE_BYTES (16U << 10)
#define LEAST_STACK_BYTES (2U << 10)

/* An address space in which all is code that the sampled address could have been called from. */
struct nearby_code {
	uint64_t sampled;
	size_t frames;
};

/* A chain ends with a frame pointer of 0, in the last record or after it, and is never empty. */
struct frame_rule chain_rule(const struct unwinder *unwinder)
{
	uint64_t next = unwinder->is_exact;

	if (unwinder->fp)
		unwinder_read_word(unwinder, unwinder->fp + unwinder->arch->frames.saved_fp, &next);
	return (struct frame_rule){ .method = METHOD_FRAME_POINTER,
				    .why_cut = CUT_FRAME_POINTER,
				    .may_be_outermost = !next };
}

static struct frame_rule visit(void *context, const struct unwinder *unwinder, size_t depth)
{
	struct nearby_code *code = context;

	if (unwinder->ip - code->sampled + MAX_CALL_DISTANCE >= 2 * MAX_CALL_DISTANCE)
		return (struct frame_rule){ .method = METHOD_NO_CODE };
	code->frames = depth + 1;
	return chain_rule(unwinder);
}

void chain_finder_add(struct chain_finder *finder, const struct stack_copy *copy)
{
	struct unwinder unwinder;

	unwinder_init(&unwinder, copy, true);

	struct nearby_code code = { .sampled = unwinder.ip };
	const enum cut_reason cut = walk_stack(&unwinder, visit, &code, MAX_CHAIN_FRAMES);
	/* Any pointer into the stack may lead to one address of code, but seldom to two. */
	const bool hit = code.frames > 2 || (code.frames == 2 && cut == CUT_NONE);
	const uint64_t reach =
		(cut == CUT_END_OF_COPY ? unwinder.fp : unwinder.sp) - unwinder.stack.address;

	if ((hit || finder->found) && reach < PLAN_STACK_MAX_BYTES)
		finder->reach = MAX(finder->reach, reach);
	finder->hits = hit ? MIN(finder->hits + 1, HITS_TO_BEGIN) : 0;
	finder->misses = hit ? 0 : MIN(finder->misses + 1, LONGEST_PROBE_PERIOD);
	finder->found =
		finder->found ? finder->misses < MISSES_TO_END : finder->hits == HITS_TO_BEGIN;
}

/* Both numbers are powers of two, so that the plan seldom changes. */
struct guest_plan chain_finder_plan(const struct chain_finder *finder)
{
	uint32_t bytes = LEAST_STACK_BYTES, period = 1;

	/* A pause lasts as long as the copy takes, so it is not much more than chains have needed.
	 */
	while (bytes < 2 * finder->reach && bytes < PLAN_STACK_MAX_BYTES)
		bytes *= 2;
	if (finder->found)
		return (struct guest_plan){ .stack_bytes = bytes };
	while (2 * period <= finder->misses + 1)
		period *= 2;
	return (struct guest_plan){ .stack_bytes = MAX(bytes, PROBE_BYTES),
				    .probe_period = period };
}
