/* A function's instructions, each with the sampled addresses that fall in it. */
#pragma once

#include <xprof/symbolize/code.h>

/* An instruction; or without code, an address that has samples. */
struct step {
	uint32_t offset;
	const char *text; /* NULL without code */
	struct code_place place;
	size_t first, count; /* of the sampled offsets */
};

typedef VEC(struct step) step_vec;

static inline void step_vec_deinit(step_vec *steps)
{
	vec_deinit(steps);
}

static inline struct code_place code_place_at(const struct function_code *code, uint32_t offset)
{
	return offset < code->places.len ? code->places.data[offset] : (struct code_place){ 0 };
}

/* Disassembles the code. The offsets are sorted. */
MUST_CHECK struct error *list_steps(struct function_code *code, const u32_vec *offsets,
				    step_vec *steps);
