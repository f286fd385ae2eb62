/*
 * Finds out whether a kernel without unwind tables keeps frame pointers, as it is worth pausing for
 * its stacks only then. Until chains are found, the collector copies stacks while the guest runs,
 * more and more rarely.
 */
#pragma once

#include <xprof/stream/guest_request.h>

#include "unwind/walker.h"

/* All zeroes is a new one. */
struct chain_finder {
	bool found;
	uint32_t hits, misses; /* in a row */
	uint64_t reach;	       /* the furthest above a stack pointer that a chain has led */
};

/* Takes each stack that was copied in the kernel, stale or not. */
void chain_finder_add(struct chain_finder *finder, const struct stack_copy *copy);

/* What the collector is to do from now on. */
struct guest_plan chain_finder_plan(const struct chain_finder *finder);

/* For a frame of such a kernel. */
struct frame_rule chain_rule(const struct unwinder *unwinder);
