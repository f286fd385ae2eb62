/* The stack of one sample, as it is worked out. */
#pragma once

#include "image.h"

struct frames {
	struct writer *writer;
	size_t count;
	bool cut;		       /* its outer frames are missing */
	uint32_t ids[STACK_DEPTH_MAX]; /* in the recording, innermost first */
};

static inline void frames_init(struct frames *frames, struct writer *writer, bool cut)
{
	frames->writer = writer;
	frames->count = 0;
	frames->cut = cut;
}

static inline void frames_add(struct frames *frames, struct location location, bool is_return)
{
	if (frames->count < STACK_DEPTH_MAX)
		frames->ids[frames->count++] =
			image_record_frame(frames->writer, location, is_return);
	else
		frames->cut = true;
}
