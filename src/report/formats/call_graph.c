/* Prints the main table's stacks as a tree, from their roots, with the heaviest callee first. */
#include "call_graph.h"

#include "formatting.h"
#include "stack_tree.h"

#define MAX_INDENT 40

struct shown_branch {
	uint32_t id, indent;
	uint64_t weight;
};

typedef VEC(struct shown_branch) shown_branch_vec;

static void shown_branch_vec_deinit(shown_branch_vec *branches)
{
	vec_deinit(branches);
}

static int compare_weights(const void *left, const void *right)
{
	const struct shown_branch *a = left, *b = right;

	return COMPARE(a->weight, b->weight) ?: COMPARE(b->id, a->id);
}

/* An only child with all of its caller's weight is not indented, so that deep stacks fit. */
static struct error *push_children(const struct stack_tree *tree, const uint64_t *totals,
				   struct shown_branch parent, shown_branch_vec *waiting)
{
	const double least = tree->profile->request->call_graph_percent;
	const size_t first = waiting->len;

	for (uint32_t id = tree->branches.data[parent.id].first_child; id;
	     id = tree->branches.data[id].next_sibling) {
		const bool is_apart = parent.id && totals[id] != totals[parent.id];

		if (percent_of(totals[id], totals[0]) >= least)
			TRY_ALLOC(vec_push(
				waiting,
				(struct shown_branch){ id, parent.indent + is_apart, totals[id] }));
	}
	if (waiting->len > first)
		qsort(waiting->data + first, waiting->len - first, sizeof(*waiting->data),
		      compare_weights);
	return NULL;
}

struct error *write_call_graph(const struct profile *profile, FILE *to)
{
	CLEANUP(stack_tree_deinit) struct stack_tree tree = { .profile = profile };
	CLEANUP(shown_branch_vec_deinit) shown_branch_vec waiting = { 0 };
	AUTO_BUFFER struct buffer event = { 0 };
	const uint32_t id = profile_main_table(profile);

	if (!id)
		return NULL;
	if (!BY_ID(profile->tables, id)->has_stacks) {
		fputs("\nThere is no call graph, as there are no stacks; record with -g.\n", to);
		return NULL;
	}
	TRY(stack_tree_build(&tree));

	AUTO_FREE uint64_t *totals = calloc(tree.branches.len, sizeof(*totals));

	TRY_ALLOC(totals);
	for (size_t at = tree.branches.len; --at;) {
		totals[at] += tree.branches.data[at].tally.weight;
		totals[tree.branches.data[at].parent] += totals[at];
	}
	append_printable(&event, BY_ID(profile->tables, id)->event);
	fprintf(to, "\nCall graph of %s, callers first, down to %g%%\n    Total     Self\n",
		buffer_string(&event), profile->request->call_graph_percent);
	TRY(push_children(&tree, totals, (struct shown_branch){ 0 }, &waiting));
	while (waiting.len) {
		const struct shown_branch shown = waiting.data[--waiting.len];
		const struct branch *branch = &tree.branches.data[shown.id];
		const bool begins_fork = !branch->parent || shown.weight != totals[branch->parent];

		fprintf(to, "%8.2f%% %7.2f%%  %*s%c %s\n", percent_of(shown.weight, totals[0]),
			percent_of(branch->tally.weight, totals[0]),
			2 * (int)MIN(shown.indent, MAX_INDENT), "", begins_fork ? '+' : ' ',
			(const char *)intern_get(&tree.labels, branch->label));
		TRY(push_children(&tree, totals, shown, &waiting));
	}
	return NULL;
}
