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

static inline void frames_add_id(struct frames *frames, uint32_t id)
{
	if (frames->count < STACK_DEPTH_MAX)
		frames->ids[frames->count++] = id;
	else
		frames->cut = true;
}

static inline void frames_add_ids(struct frames *frames, const uint32_t *ids, size_t count)
{
	size_t fitting = MIN(count, STACK_DEPTH_MAX - frames->count);

	__builtin_memcpy(frames->ids + frames->count, ids, fitting * sizeof(*ids));
	frames->count += fitting;
	frames->cut |= fitting < count;
}

static inline void frames_add(struct frames *frames, struct location location, bool is_return)
{
	frames_add_id(frames, image_record_frame(frames->writer, location, is_return));
}
