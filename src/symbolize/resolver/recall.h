/*
 * Walks programs' stacks by what is remembered of their addresses, and by nothing else. That
 * changes nothing in the resolver, so many threads can do it at once, ahead of the samples' turn.
 */
#pragma once

#include <xprof/base/workers.h>
#include <xprof/symbolize/resolver.h>

#include "sites.h"

struct recalled_stack {
	const struct message *message;
	uint64_t key; /* of the sites that it was walked by; 0 if they were not enough */
	const uint32_t *ids;
	size_t count;
};

/* All zeroes is an empty one. */
struct recall {
	VEC(struct recalled_stack) stacks;
	size_t next;
	uint32_t part;
	struct {
		u32_vec ids;
		char apart[CACHE_LINE_BYTES]; /* from the next thread's */
	} by_worker[1 + MAX_HELPERS];
};

/* Adds the frames of the sample's copy. If false, nothing was added: they need a proper walk. */
bool recall_frames(struct resolver *resolver, const struct process *process,
		   const struct sample_message *sample, struct frames *frames);

void recall_deinit(struct recall *recall);
