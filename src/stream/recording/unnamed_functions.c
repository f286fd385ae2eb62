/* Labels a function that has bounds but no name by its place in its file: gzip+0x4a10. */
#include "unnamed_functions.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/intern.h>

#include "format.h"

static bool lacks_name(const struct part *part, const struct symbol_def *symbol)
{
	return symbol->image && !*symbol->name &&
	       part->images.data[symbol->image].placement == PLACED_IN_FILE;
}

static struct error *label(const struct part *part, struct symbol_def *symbol,
			   struct arena *strings)
{
	char text[NAME_MAX + sizeof("+0xffffffffffffffff")];
	const int length = snprintf(text, sizeof(text), "%.*s+0x%" PRIx64, NAME_MAX,
				    part->images.data[symbol->image].name, symbol->start);

	if (strings->total > PART_MAX_STRING_BYTES)
		return NULL;
	symbol->is_unnamed = true;
	TRY_ALLOC(symbol->name = arena_copy(strings, text, (size_t)length));
	return NULL;
}

struct error *unnamed_functions_label(struct part *part, struct arena *strings)
{
	CLEANUP(intern_deinit) struct intern places = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec named = { 0 }; /* in the order of the places; or 0 */

	vec_each(symbol, &part->symbols) {
		if (!lacks_name(part, symbol))
			continue;

		const uint64_t place[] = { symbol->image, symbol->start, symbol->size };

		TRY_ALLOC(intern_add(&places, place, sizeof(place)));
		TRY(label(part, symbol, strings));
	}
	TRY_ALLOC(vec_resize(&named, places.keys.len));
	for (uint32_t id = 1; named.len && id < part->symbols.len; id++) {
		const struct symbol_def *symbol = &part->symbols.data[id];
		const uint64_t place[] = { symbol->image, symbol->start, symbol->size };
		const uint32_t key = intern_find(&places, place, sizeof(place));

		if (key && !symbol->is_unnamed && *symbol->name)
			named.data[key - 1] = id;
	}
	for (uint32_t id = 1; named.len && id < part->frames.len; id++) {
		struct frame_def *frame = &part->frames.data[id];
		const struct symbol_def *symbol = &part->symbols.data[frame->symbol];
		const uint64_t place[] = { symbol->image, symbol->start, symbol->size };

		if (symbol->is_unnamed)
			frame->symbol = named.data[intern_find(&places, place, sizeof(place)) - 1]
						?: frame->symbol;
	}
	return NULL;
}
