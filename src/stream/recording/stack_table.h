/* The writer's tree of stacks, and the encoding of the nodes that are new in it. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/map.h>
#include <xprof/stream/records.h>

#define RECENT_DEPTH 128

struct stack_step {
	uint32_t frame, node;
};

/* All zeroes is an empty one. If memory runs out, failed is set, and ids may be 0. */
struct stack_table {
	VEC(struct stack_def) nodes; /* id - 1 is the index */
	struct map forks;
	size_t encoded; /* the nodes up to this id */
	bool failed;

	/* The outer frames of a recent stack, outermost last: the next ones mostly share some. */
	struct stack_step recent[RECENT_DEPTH];
	size_t recent_depth;
};

/*
 * Set the first three fields, and clear the last. It ends with the id of the whole stack in
 * node.
 */
struct stack_search {
	uint32_t node;		/* the caller of the frames, or 0 */
	uint32_t count;		/* of the frames that are left */
	const uint32_t *frames; /* innermost first */
	bool is_at_fork;
};

/* Finds or adds the stacks. They take turns, so that their waits for memory overlap. */
void stack_table_intern(struct stack_table *table, struct stack_search *searches, size_t count);

/* Appends the nodes that are new since the last call, as the runs of a stacks record. */
void stack_table_encode(struct stack_table *table, struct buffer *runs);

void stack_table_deinit(struct stack_table *table);
