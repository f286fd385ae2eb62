/* The stack of one sample, as it is worked out. */
#pragma once

#include "image.h"

struct frames {
	struct writer *writer;		   /* NULL to learn only the innermost image */
	const struct image_def *innermost; /* finding a further frame may free it */
	enum placement innermost_placement;
	size_t count;
	enum cut_reason cut;	       /* why its outer frames are missing */
	uint32_t ids[STACK_DEPTH_MAX]; /* in the recording, innermost first */
};

static inline void frames_init(struct frames *frames, struct writer *writer, enum cut_reason cut)
{
	frames->writer = writer;
	frames->innermost = NULL;
	frames->innermost_placement = PLACED_AT_RUN_TIME;
	frames->count = 0;
	frames->cut = cut;
}

/* The first reason stays. */
static inline void frames_cut(struct frames *frames, enum cut_reason cut)
{
	frames->cut = frames->cut ?: cut;
}

static inline void frames_add_id(struct frames *frames, uint32_t id)
{
	if (frames->count < STACK_DEPTH_MAX)
		frames->ids[frames->count++] = id;
	else
		frames_cut(frames, CUT_OWN_DEPTH);
}

static inline void frames_add(struct frames *frames, struct location location, bool is_return)
{
	if (!frames->count) {
		frames->innermost = &location.image->def;
		frames->innermost_placement = location.image->def.placement;
	}
	if (frames->writer)
		frames_add_id(frames, image_record_frame(frames->writer, location, is_return));
	else
		frames->count = 1;
}
