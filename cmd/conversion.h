/* Inputs that are not recordings as they stand: a perf.data, a compressed file, standard input. */
#pragma once

#include <xprof/base/image_options.h>

/* All zeroes is an empty one. */
struct conversions {
	VEC(struct converted_input *) inputs;
};

void conversions_deinit(struct conversions *conversions);

/* If the input is one of those, *path becomes that of a recording which lasts until deinit. */
MUST_CHECK struct error *conversions_add(struct conversions *conversions,
					 const struct image_options *images, const char **path);

/* An import maps its input, so a failure to read that comes as a signal. This tells of it. */
void handle_unreadable_input(void);
