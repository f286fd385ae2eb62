/* Lays sampled offsets beside a disassembly. */
#include "steps.h"

struct error *list_steps(struct function_code *code, const u32_vec *offsets, step_vec *steps)
{
	size_t next = 0;

	TRY(function_code_disassemble(code, offsets));
	vec_each(instruction, &code->instructions) {
		struct step step = { instruction->offset, instruction->text,
				     code_place_at(code, instruction->offset), next, 0 };

		while (next < offsets->len && offsets->data[next] < step.offset + instruction->size)
			next++;
		step.count = next - step.first;
		TRY_ALLOC(vec_push(steps, step));
	}
	for (; next < offsets->len; next++) {
		const uint32_t offset = offsets->data[next];

		TRY_ALLOC(vec_push(steps, (struct step){ offset, NULL, code_place_at(code, offset),
							 next, 1 }));
	}
	return NULL;
}
