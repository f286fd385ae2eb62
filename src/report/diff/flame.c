/* Both profiles' stacks in one tree. Widths are the mean of the two, so that what went is seen. */
#include "comparison.h"

#include <math.h>
#include <string.h>

#include <xprof/base/forks.h>

#include "formats/flame.h"
#include "formatting.h"

#define NOISE_COLOUR 0xd8d8d8
#define WIDTH_OF_SIDE 1e12

/* There is one for each distinct stack, and few are wide enough to be seen. So it is small. */
struct diff_node {
	uint32_t parent;
	uint32_t identity; /* a domain's has nothing but the domain */
	union {
		double size;  /* of both sides, each as a share of 1; with all callees */
		uint32_t box; /* once they are made */
	};
};

struct diff_tree {
	struct intern strings, identities;
	struct map identity_ids;     /* of one side, by account and function */
	VEC(struct diff_node) nodes; /* by id; 0 is the root */
	struct map forks;
	u32_vec leaves[SIDE_COUNT]; /* by entry, its node plus one; 0 if it is of another table */
	flame_box_vec boxes;
	VEC(struct change) changes; /* by box; the sums take in all callees */
	u32_vec path;
};

static void tree_deinit(struct diff_tree *tree)
{
	intern_deinit(&tree->strings);
	intern_deinit(&tree->identities);
	map_deinit(&tree->identity_ids);
	vec_deinit(&tree->nodes);
	map_deinit(&tree->forks);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		vec_deinit(&tree->leaves[side]);
	vec_deinit(&tree->boxes);
	vec_deinit(&tree->changes);
	vec_deinit(&tree->path);
}

static double size_of(const struct diff *diff, uint64_t weight, enum side side)
{
	const uint64_t most = MAX(diff->wholes[BEFORE].weight, diff->wholes[AFTER].weight);

	return percent_of(weight, diff->options.absolute ? most : diff->wholes[side].weight) / 100;
}

static struct error *identify(struct diff_tree *tree, const struct profile *profile,
			      uint32_t context, uint32_t function, uint32_t *id)
{
	const uint64_t key = pair_key(profile_context(profile, context)->account, function);
	struct function_identity identity;

	*id = (uint32_t)map_get(&tree->identity_ids, key);
	if (*id)
		return NULL;
	TRY(diff_identify(&tree->strings, profile, context, function, &identity));
	*id = intern_add(&tree->identities, &identity, sizeof(identity));
	TRY_ALLOC(*id && map_put(&tree->identity_ids, key, *id));
	return NULL;
}

static struct error *descend(struct diff_tree *tree, uint32_t identity, uint32_t *node)
{
	const size_t count = tree->nodes.len;
	const void *next = *node + 1 < count ? &tree->nodes.data[*node + 1] : NULL;
	uint32_t child = forks_find(&tree->forks, next, *node, identity);

	if (!child) {
		child = (uint32_t)count;
		TRY_ALLOC(count < INT32_MAX &&
			  vec_push(&tree->nodes,
				   (struct diff_node){ .parent = *node, .identity = identity }) &&
			  forks_add(&tree->forks, child, *node, identity));
	}
	*node = child;
	return NULL;
}

static struct error *descend_to_domain(struct diff_tree *tree, uint32_t of, uint32_t *node)
{
	const struct function_identity *function = intern_get(&tree->identities, of);
	const struct function_identity domain = { .domain = function->domain };
	const uint32_t id = intern_add(&tree->identities, &domain, sizeof(domain));

	TRY_ALLOC(id);
	return descend(tree, id, node);
}

static struct error *add_entry(struct diff_tree *tree, const struct diff *diff, enum side side,
			       const struct diff_entry *entry, uint32_t *leaf)
{
	const struct profile *profile = diff->inputs[side].profile;
	const bool has_guests =
		diff->inputs[BEFORE].profile->has_guests || diff->inputs[AFTER].profile->has_guests;
	uint32_t identity, node = 0;

	for (uint32_t at = entry->node; at; at = BY_ID(profile->nodes, at)->caller)
		TRY_ALLOC(vec_push(&tree->path, BY_ID(profile->nodes, at)->function));
	while (tree->path.len) {
		TRY(identify(tree, profile, entry->context, tree->path.data[--tree->path.len],
			     &identity));
		if (!node && has_guests)
			TRY(descend_to_domain(tree, identity, &node));
		TRY(descend(tree, identity, &node));
	}
	tree->nodes.data[node].size += size_of(diff, entry->sum.weight, side);
	*leaf = node + 1;
	return NULL;
}

static struct error *grow(struct diff_tree *tree, const struct diff *diff)
{
	TRY_ALLOC(vec_reserve(&tree->nodes, diff->inputs[BEFORE].profile->nodes.len +
						    diff->inputs[AFTER].profile->nodes.len) &&
		  vec_resize(&tree->nodes, 1));
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct diff_input *input = &diff->inputs[side];

		map_deinit(&tree->identity_ids);
		TRY_ALLOC(vec_resize(&tree->leaves[side], input->entries.len));
		for (size_t i = 0; i < input->entries.len; i++) {
			const struct diff_entry *entry = &input->entries.data[i];

			if (profile_context(input->profile, entry->context)->table == input->table)
				TRY(add_entry(tree, diff, side, entry,
					      &tree->leaves[side].data[i]));
		}
	}
	for (struct diff_node *node = tree->nodes.data + tree->nodes.len;
	     --node > tree->nodes.data;)
		tree->nodes.data[node->parent].size += node->size;
	return NULL;
}

static bool is_seen(const struct diff_tree *tree, uint32_t box)
{
	return !box || flame_shows(tree->boxes.data[box].weight, tree->boxes.data[0].weight);
}

/* A node gets the box of its outermost ancestor that is too narrow, or else its own. */
static struct error *make_boxes(struct diff_tree *tree)
{
	vec_each(node, &tree->nodes) {
		struct flame_box box = { .name = "all",
					 .weight = (uint64_t)(node->size * WIDTH_OF_SIDE),
					 .colour = NOISE_COLOUR };
		const struct function_identity *identity =
			node->identity ? intern_get(&tree->identities, node->identity) : NULL;

		if (identity) {
			box.parent = tree->nodes.data[node->parent].box;
			box.name = identity->symbol ?: identity->image ?: *identity->domain ? identity->domain : "[host]";
		}
		node->box = is_seen(tree, box.parent) ? (uint32_t)tree->boxes.len : box.parent;
		if (is_seen(tree, box.parent))
			TRY_ALLOC(
				vec_push(&tree->boxes, box) &&
				vec_push(&tree->changes, (struct change){ .identity = identity }));
	}
	return NULL;
}

static void sum_boxes(struct diff_tree *tree, const struct diff *diff)
{
	struct change *changes = tree->changes.data;

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const u32_vec *leaves = &tree->leaves[side];

		for (size_t i = 0; i < leaves->len; i++)
			if (leaves->data[i])
				moments_add(&changes[BY_ID(tree->nodes, leaves->data[i])->box]
						     .sums[side],
					    diff->inputs[side].entries.data[i].sum);
		for (size_t box = tree->boxes.len; --box;)
			moments_add(&changes[tree->boxes.data[box].parent].sums[side],
				    changes[box].sums[side]);
	}
}

/* Red for more and blue for less: the deeper, the larger the change against the box's own size. */
static uint32_t colour_of(double before, double after)
{
	const uint32_t pale = (uint32_t)(200 - 110 * fabs(after - before) / fmax(before, after));

	return after > before ? 0xff0000 | pale << 8 | pale : pale << 16 | (pale + 20) << 8 | 0xff;
}

static struct error *describe(struct diff_tree *tree, const struct diff *diff,
			      struct change *change, struct flame_box *box)
{
	AUTO_BUFFER struct buffer tooltip = { 0 };

	diff_judge(diff, change, change->identity ? change->identity->domain : NULL,
		   tree->nodes.len);
	buffer_printf(&tooltip, "%s:", box->name);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const uint64_t weight = change->sums[side].weight;

		buffer_printf(&tooltip, " %s %s (%s),", side == BEFORE ? "before" : "after",
			      format_share(weight, diff->wholes[side].weight).text,
			      format_weight(weight, diff->unit).text);
	}
	buffer_printf(&tooltip, " %s noise", is_significant(diff, change) ? "beyond" : "within");
	if (is_significant(diff, change))
		box->colour = colour_of(size_of(diff, change->sums[BEFORE].weight, BEFORE),
					size_of(diff, change->sums[AFTER].weight, AFTER));

	const uint32_t kept = intern_add_string(&tree->strings, buffer_string(&tooltip));

	TRY_ALLOC(kept && !tooltip.failed);
	box->tooltip = intern_get(&tree->strings, kept);
	return NULL;
}

struct error *diff_write_flamegraph(const struct diff *diff, FILE *to)
{
	CLEANUP(tree_deinit) struct diff_tree tree = { 0 };
	AUTO_BUFFER struct buffer title = { 0 };

	TRY(grow(&tree, diff));
	TRY(make_boxes(&tree));
	sum_boxes(&tree, diff);
	for (uint32_t box = 0; box < tree.boxes.len; box++)
		if (is_seen(&tree, box))
			TRY(describe(&tree, diff, &tree.changes.data[box], &tree.boxes.data[box]));
	buffer_printf(&title, "%s from %s to %s: red is more, blue is less, grey is noise",
		      diff->event, basename(diff->inputs[BEFORE].path),
		      basename(diff->inputs[AFTER].path));
	return flame_write(buffer_string(&title), tree.boxes.data, tree.boxes.len, to);
}
