/* Labels a function that has bounds but no name by its place in its file: gzip+0x4a10. */
#include "unnamed_functions.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/intern.h>

#include "format.h"

static bool is_in_file(const struct part *part, const struct symbol_def *symbol)
{
	return symbol->image && part->images.data[symbol->image].placement == PLACED_IN_FILE;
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

/* A file that has gained names since it was defined is defined again. */
struct function_start {
	uint64_t start, size;
	uint32_t image, domain;
	uint8_t build_id[sizeof(((struct build_id *)NULL)->bytes)];
};

static struct function_start place_of(const struct part *part, const struct symbol_def *symbol)
{
	const struct image_def *image = &part->images.data[symbol->image];
	struct function_start place = { .start = symbol->start,
					.size = symbol->size,
					.image = image->build_id.size ? 0 : symbol->image,
					.domain = image->domain };

	memcpy(place.build_id, image->build_id.bytes, image->build_id.size);
	return place;
}

struct error *unnamed_functions_label(struct part *part, struct arena *strings)
{
	CLEANUP(intern_deinit) struct intern places = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec named = { 0 }; /* in the order of the places; or 0 */
	struct function_start place;

	vec_each(symbol, &part->symbols) {
		if (!is_in_file(part, symbol) || *symbol->name)
			continue;
		place = place_of(part, symbol);
		TRY_ALLOC(intern_add(&places, &place, sizeof(place)));
	}
	TRY_ALLOC(vec_resize(&named, places.keys.len));
	for (uint32_t id = 1; named.len && id < part->symbols.len; id++) {
		const struct symbol_def *symbol = &part->symbols.data[id];

		if (!is_in_file(part, symbol) || !*symbol->name)
			continue;
		place = place_of(part, symbol);

		const uint32_t key = intern_find(&places, &place, sizeof(place));

		if (key)
			named.data[key - 1] = id;
	}
	vec_each(symbol, &part->symbols) {
		if (!named.len || !is_in_file(part, symbol) || *symbol->name)
			continue;
		place = place_of(part, symbol);

		const uint32_t other = named.data[intern_find(&places, &place, sizeof(place)) - 1];

		if (other)
			symbol->name = part->symbols.data[other].name;
		else
			TRY(label(part, symbol, strings));
	}
	return NULL;
}
