/* Applies the JIT symbols that were defined or withdrawn after their frames. */
#include "late_names.h"

#include <xprof/base/intern.h>

static bool may_be_late(const struct part *part, uint32_t image)
{
	return image && part->images.data[image].placement == PLACED_AT_RUN_TIME &&
	       part->images.data[image].layer == LAYER_USER;
}

struct error *late_names_apply(struct part *part)
{
	CLEANUP(intern_deinit) struct intern places = { 0 };
	CLEANUP(u32_vec_deinit)
	u32_vec symbols = { 0 }; /* in the order of the places; 0: withdrawn */

	for (uint32_t id = 1; id < part->symbols.len; id++) {
		const struct symbol_def *symbol = &part->symbols.data[id];
		const uint64_t place[] = { symbol->image, symbol->start };

		if (!may_be_late(part, symbol->image))
			continue;

		uint32_t key = intern_add(&places, place, sizeof(place));

		TRY_ALLOC(key && (key <= symbols.len || vec_push(&symbols, id)));
		if (!*symbol->name)
			symbols.data[key - 1] = 0;
	}
	vec_each(frame, &part->frames) {
		if (!symbols.len || !may_be_late(part, frame->image))
			continue;

		const uint64_t place[] = { frame->image,
					   frame->symbol ? part->symbols.data[frame->symbol].start
							 : frame->offset };
		uint32_t key = intern_find(&places, place, sizeof(place));

		if (key && (!frame->symbol || !symbols.data[key - 1]))
			frame->symbol = symbols.data[key - 1];
	}
	return NULL;
}
