/* Follows the frame pointers of a guest's kernel, and finds out whether it keeps any. */
#pragma once

#include "registers.h"

#define MAX_CHAIN_FRAMES 128

/* Appends return addresses after the sampled one. CUT_NONE if it reached the end of the chain. */
enum cut_reason frame_pointers_walk(struct guest_pages *pages, const struct registers *registers,
				    uint64_t addresses[MAX_CHAIN_FRAMES], uint16_t *count);

/*
 * A guest is paused only while its walks give callers. Until they do, it is tried while it runs,
 * more and more rarely. All zeroes is a new one.
 */
struct chain_finder {
	bool found;
	uint32_t hits, misses; /* in a row */
	uint32_t rest;	       /* samples until the next try */
};

/* Call it for each sample of a guest that runs. */
bool chain_finder_is_due(struct chain_finder *finder);

void chain_finder_add(struct chain_finder *finder, const uint64_t *addresses, uint16_t count,
		      enum cut_reason cut);
