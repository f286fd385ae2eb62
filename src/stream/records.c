/* Compares and formats build ids, and names the layers. */
#include <xprof/stream/records.h>

#include <stdio.h>
#include <string.h>

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

struct build_id_text build_id_format(const struct build_id *id)
{
	struct build_id_text out = { "none" };

	for (size_t i = 0; i < id->size; i++)
		snprintf(out.text + 2 * i, 3, "%02x", id->bytes[i]);
	return out;
}

const char *layer_name(enum layer layer)
{
	static const char *const names[LAYER_COUNT] = { "xen", "kernel", "module", "user" };

	return layer < LAYER_COUNT ? names[layer] : "unknown";
}
