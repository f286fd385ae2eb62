/* Interns stacks as a tree of frames, and encodes the new nodes. */
#include "stack_table.h"

#include <xprof/base/forks.h>

#define NODES_IN_LINE (CACHE_LINE_BYTES / sizeof(struct stack_def))
#define LINES_AHEAD 4

/* Once a node is new, so are all within it. */
static void add_rest(struct stack_table *table, struct stack_search *search)
{
	if (!vec_reserve(&table->nodes, table->nodes.len + search->count) ||
	    !forks_add(&table->forks, (uint32_t)table->nodes.len + 1, search->node,
		       search->frames[search->count - 1])) {
		table->failed = true;
		search->node = search->count = 0;
	}
	while (search->count) {
		table->nodes.data[table->nodes.len++] =
			(struct stack_def){ search->node, search->frames[--search->count] };
		search->node = (uint32_t)table->nodes.len;
	}
}

static void follow_row(struct stack_table *table, struct stack_search *search)
{
	const struct stack_def *nodes = table->nodes.data;
	uint32_t node = search->node, count = search->count;

	while (count && node < table->nodes.len && nodes[node].caller == node &&
	       nodes[node].frame == search->frames[count - 1]) {
		node++;
		count--;
	}
	search->node = node;
	search->count = count;
	search->is_at_fork = true;
	if (count)
		map_prefetch(&table->forks, pair_key(node, search->frames[count - 1]));
}

static void take_fork(struct stack_table *table, struct stack_search *search)
{
	uint32_t frame = search->frames[search->count - 1];
	size_t node = search->node;

	/* Another search may have added the next node since this one looked. */
	node = forks_find(&table->forks, node < table->nodes.len ? &table->nodes.data[node] : NULL,
			  search->node, frame);
	if (!node) {
		add_rest(table, search);
		return;
	}
	search->node = (uint32_t)node;
	search->count--;
	search->is_at_fork = false;
	for (size_t end =
		     MIN(node + MIN(search->count, LINES_AHEAD * NODES_IN_LINE), table->nodes.len);
	     node < end; node += NODES_IN_LINE)
		__builtin_prefetch(&table->nodes.data[node]);
}

static void skip_shared_callers(const struct stack_table *table, struct stack_search *search)
{
	const struct stack_step *step = table->recent + RECENT_DEPTH;

	if (search->node)
		return;
	for (size_t left = MIN(search->count, table->recent_depth);
	     left && (--step)->frame == search->frames[search->count - 1]; left--) {
		search->node = step->node;
		search->count--;
	}
}

static void remember(struct stack_table *table, uint32_t node, size_t depth)
{
	table->recent_depth = MIN(depth, RECENT_DEPTH);
	for (; depth; depth--, node = table->nodes.data[node - 1].caller)
		if (depth <= RECENT_DEPTH)
			table->recent[RECENT_DEPTH - depth] =
				(struct stack_step){ table->nodes.data[node - 1].frame, node };
}

void stack_table_intern(struct stack_table *table, struct stack_search *searches, size_t count)
{
	size_t last_depth = count && !searches[count - 1].node ? searches[count - 1].count : 0;

	for (size_t i = 0; i < count; i++)
		skip_shared_callers(table, &searches[i]);
	for (bool is_done = false; !is_done;) {
		is_done = true;
		for (struct stack_search *search = searches; search < searches + count; search++) {
			if (search->count)
				(search->is_at_fork ? take_fork : follow_row)(table, search);
			is_done &= !search->count;
		}
	}
	if (last_depth && !table->failed)
		remember(table, searches[count - 1].node, last_depth);
}

void stack_table_encode(struct stack_table *table, struct buffer *runs)
{
	const struct stack_def *nodes = table->nodes.data;

	for (size_t at = table->encoded; at < table->nodes.len;) {
		size_t end = at + 1;

		while (end < table->nodes.len && nodes[end].caller == end)
			end++;
		buffer_varint(runs, nodes[at].caller);
		buffer_varint(runs, end - at);
		while (at < end)
			buffer_varint(runs, nodes[at++].frame);
	}
	table->encoded = table->nodes.len;
}

void stack_table_deinit(struct stack_table *table)
{
	vec_deinit(&table->nodes);
	map_deinit(&table->forks);
	*table = (struct stack_table){ 0 };
}
