/* opcontrol's --image, as the recorder applies it. programs.c does the same for a report. */
#include <xprof/report/oprofile.h>
#include <xprof/symbolize/peek.h>

#include "match.h"

static bool matches_application(const char *pattern, unsigned int separate, const struct peek *peek)
{
	static const char *const parts[LAYER_COUNT] = { "xen", "kernel", "modules", "apps" };
	const uint32_t layer = MIN(peek->image->layer, LAYER_USER);
	char name[32];

	if (peek->domid != NO_NUMBER) {
		snprintf(name, sizeof(name), "domain%u-%s", peek->domid, parts[layer]);
		return pattern_matches(pattern, name);
	}
	if (!(separate & (layer == LAYER_USER ? SEPARATE_LIB : SEPARATE_KERNEL)))
		return false;
	if (peek->program)
		return image_matches(pattern, peek->program->name, peek->program->path);
	return *peek->comm && (pattern_matches(pattern, peek->comm) ||
			       strncmp(basename(pattern), peek->comm, COMM_MAX) == 0);
}

bool op_images_take(const string_vec *patterns, unsigned int separate, const struct peek *peek)
{
	vec_each(pattern, patterns)
		if (image_matches(*pattern, peek->image->name, peek->image->path) ||
		    matches_application(*pattern, separate, peek))
			return true;
	return false;
}
