/*
 * A source may follow a program's frame pointers as well as copy its stack. That chain leads on
 * where tables cannot: beyond the copy, and onto another stack.
 */
#pragma once

#include "frames.h"

struct frame_chain {
	const uint64_t *addresses; /* return addresses, after a first that is not used */
	size_t count;
	enum cut_reason why_short; /* should the chain go on where the source stopped */

	/* False if no code is known there. The location need last only until the next call. */
	bool (*locate)(void *space, uint64_t address, struct location *location);
	void *space;
	struct frame_rule (*find_rule)(struct location *location, bool *is_return);
	struct image *gap; /* see frame_chain_init_gap */
};

/* Its one frame stands for those that are missing from the middle of a stack. */
void frame_chain_init_gap(struct image *gap, uint32_t domain);

/* The program's part of a sample's addresses. A guest's is apart in either mode. */
static inline struct frame_chain frame_chain_of(const struct sample_message *sample)
{
	if (sample->mode == MODE_USER && !sample->user_frames)
		return (struct frame_chain){ .addresses = sample->addresses,
					     .count = sample->inner_frames };
	return (struct frame_chain){ .addresses = sample->addresses + sample->inner_frames,
				     .count = sample->user_frames };
}

/*
 * Adds the callers of the frame at which a walk was cut, if the chain passes through that frame.
 * Says why the stack is then still not whole.
 */
enum cut_reason follow_chain(const struct frame_chain *chain, const struct unwinder *stopped,
			     enum cut_reason cut, struct frames *frames);
