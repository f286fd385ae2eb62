/* Merges a table's stacks by the names that they are shown under. */
#include "stack_tree.h"

#include <string.h>

#include <xprof/base/forks.h>

#include "formatting.h"
#include "labels.h"

void stack_tree_deinit(struct stack_tree *tree)
{
	intern_deinit(&tree->labels);
	vec_deinit(&tree->branches);
	map_deinit(&tree->forks);
	vec_deinit(&tree->function_labels);
	vec_deinit(&tree->uses);
	vec_deinit(&tree->context_bases);
	vec_deinit(&tree->hints);
	vec_deinit(&tree->path);
	buffer_deinit(&tree->text);
}

/* Of the name in tree->text. */
static struct error *make_label(struct stack_tree *tree, uint32_t layer, uint32_t *label)
{
	struct buffer *text = &tree->text;

	for (size_t i = 0; tree->is_folded && i < text->len; i++)
		if (text->data[i] == ';')
			text->data[i] = ':';
	if (!tree->is_folded)
		buffer_append(text, (uint8_t[]){ 0, (uint8_t)layer }, 2);
	*label = text->failed ? 0 : intern_add(&tree->labels, text->data, text->len);
	text->len = 0;
	TRY_ALLOC(*label && vec_resize(&tree->uses, tree->labels.keys.len));
	return NULL;
}

/* Moves *branch to its child with that label. */
static struct error *descend(struct stack_tree *tree, uint32_t label, uint32_t *branch)
{
	size_t count = tree->branches.len;
	const void *next = *branch + 1 < count ? &tree->branches.data[*branch + 1] : NULL;
	uint32_t child = forks_find(&tree->forks, next, *branch, label);

	if (!child) {
		child = (uint32_t)count;
		TRY_ALLOC(count < INT32_MAX &&
			  vec_push(&tree->branches,
				   (struct branch){ .parent = *branch, .label = label }) &&
			  forks_add(&tree->forks, child, *branch, label));
	}
	*branch = child;
	return NULL;
}

/* The name follows whatever tree->text holds. */
static struct error *descend_by_name(struct stack_tree *tree, const char *name, uint32_t *branch)
{
	uint32_t label;

	append_printable(&tree->text, name);
	TRY(make_label(tree, NO_LAYER, &label));
	return descend(tree, label, branch);
}

static const char *image_of(const struct stack_tree *tree, uint32_t function)
{
	return *BY_ID(tree->profile->image_labels,
		      profile_function(tree->profile, function)->image);
}

static struct error *label_with_image(struct stack_tree *tree, uint32_t id, uint32_t *label)
{
	const struct function *function = profile_function(tree->profile, id);

	append_function_name(&tree->text, tree->profile, function);
	append_printable(&tree->text, " [");
	append_printable(&tree->text, image_of(tree, id));
	append_printable(&tree->text, "]");
	return make_label(tree, function->layer, label);
}

static struct error *label_function(struct stack_tree *tree, uint32_t id, uint32_t *label)
{
	const struct function *function = profile_function(tree->profile, id);

	append_function_name(&tree->text, tree->profile, function);
	TRY(make_label(tree, function->layer, label));

	const uint32_t plain = *label;
	struct label_use *use = BY_ID(tree->uses, plain);

	use->function = use->function ?: id;

	/* A program and its loader both begin there, and their callees tell them apart. */
	if (image_of(tree, use->function) == image_of(tree, id) ||
	    (function->symbol && strcmp(function->symbol, "_start") == 0))
		return NULL;
	use->plain = plain;
	TRY(label_with_image(tree, id, label));
	*BY_ID(tree->uses, *label) = (struct label_use){ id, plain };
	return NULL;
}

static struct error *descend_by_function(struct stack_tree *tree, uint32_t id, uint32_t *branch)
{
	uint32_t *label = BY_ID(tree->function_labels, id);

	if (!*label)
		TRY(label_function(tree, id, label));
	return descend(tree, *label, branch);
}

/* The branch for the frames that come before any function: domain, command and the cut. */
static struct error *find_base(struct stack_tree *tree, uint32_t context_id, uint32_t *base)
{
	const struct profile *profile = tree->profile;
	const struct context *context = profile_context(profile, context_id);
	uint32_t domain = context_domain(profile, context);

	*base = *BY_ID(tree->context_bases, context_id);
	if (*base)
		return NULL;
	if (profile->has_guests) {
		if (tree->is_folded)
			buffer_printf(&tree->text, "domain%u",
				      profile_domain(profile, domain)->domid);
		else
			buffer_printf(&tree->text, "domain ");
		TRY(descend_by_name(
			tree, tree->is_folded ? "" : *BY_ID(profile->domain_labels, domain), base));
	}
	if (context->comm)
		TRY(descend_by_name(tree, context->comm, base));
	if (lacks_root(context))
		TRY(descend_by_name(tree, "[cut]", base));
	*BY_ID(tree->context_bases, context_id) = *base;
	return NULL;
}

static struct error *add_entry(struct stack_tree *tree, const struct entry *entry)
{
	const struct profile *profile = tree->profile;
	u32_vec *path = &tree->path;
	uint32_t base, branch;

	TRY(find_base(tree, entry->context, &base));
	branch = base;
	for (uint32_t node = entry->node; node; node = BY_ID(profile->nodes, node)->caller) {
		struct placement_hint hint = *BY_ID(tree->hints, node);

		if (hint.branch && hint.base == base) {
			branch = hint.branch;
			break;
		}
		TRY_ALLOC(vec_push(path, node));
	}
	while (path->len) {
		uint32_t node = path->data[--path->len];

		TRY(descend_by_function(tree, BY_ID(profile->nodes, node)->function, &branch));
		*BY_ID(tree->hints, node) = (struct placement_hint){ base, branch };
	}
	tally_add(&tree->branches.data[branch].tally, entry->tally);
	if (tree->entry_branches)
		tree->entry_branches->data[entry - profile->entries.data] = branch;
	return NULL;
}

/* A frame has its image in its label only if a sibling would otherwise read the same. */
static struct error *settle_labels(struct stack_tree *tree)
{
	CLEANUP(map_deinit) struct map siblings = { 0 }; /* by parent and plain label */
	struct branch *const end = tree->branches.data + tree->branches.len;

	for (const struct branch *branch = tree->branches.data + 1; branch < end; branch++) {
		const uint32_t plain = BY_ID(tree->uses, branch->label)->plain;
		const uint64_t key = pair_key(branch->parent, plain);

		if (plain)
			TRY_ALLOC(map_put(&siblings, key, map_get(&siblings, key) + 1));
	}
	for (struct branch *branch = tree->branches.data + 1; siblings.len && branch < end;
	     branch++) {
		const struct label_use use = *BY_ID(tree->uses, branch->label);

		if (use.plain && map_get(&siblings, pair_key(branch->parent, use.plain)) == 1)
			branch->label = use.plain;
		else if (use.plain == branch->label)
			TRY(label_with_image(tree, use.function, &branch->label));
	}
	return NULL;
}

/* Labels of one text differ in their layer. The later comes first. */
static int compare_labels(const void *left, const void *right, void *labels)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return strcmp(intern_get(labels, a), intern_get(labels, b)) ?: COMPARE(b, a);
}

static struct error *rank_labels(struct stack_tree *tree, u32_vec *ranks)
{
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	size_t count = tree->labels.keys.len;

	TRY_ALLOC(vec_resize(&order, count) && vec_resize(ranks, count));
	for (uint32_t label = 1; label <= count; label++)
		*BY_ID(order, label) = label;
	if (count)
		qsort_r(order.data, count, sizeof(*order.data), compare_labels, &tree->labels);
	for (uint32_t rank = 0; rank < count; rank++)
		*BY_ID(*ranks, order.data[rank]) = rank;
	return NULL;
}

static int compare_backwards(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

static void make_first_child(struct branch *branches, uint32_t id)
{
	branches[id].next_sibling = branches[branches[id].parent].first_child;
	branches[branches[id].parent].first_child = id;
}

/* Most branches have one child, which needs no sorting. */
static struct error *link_children(struct stack_tree *tree)
{
	CLEANUP(u32_vec_deinit) u32_vec ranks = { 0 };
	CLEANUP(u64_vec_deinit) u64_vec children = { 0 };
	struct branch *branches = tree->branches.data;

	TRY(rank_labels(tree, &ranks));
	/* Children have higher ids, so a branch has all of its own by the time that it is met. */
	for (uint32_t id = (uint32_t)tree->branches.len; id-- > 0;) {
		uint32_t child = branches[id].first_child;

		if (id)
			make_first_child(branches, id);
		if (!child || !branches[child].next_sibling)
			continue;
		for (children.len = 0; child; child = branches[child].next_sibling)
			TRY_ALLOC(vec_push(&children,
					   pair_key(*BY_ID(ranks, branches[child].label), child)));
		vec_sort(&children, compare_backwards);
		branches[id].first_child = 0;
		vec_each(key, &children)
			make_first_child(branches, (uint32_t)*key);
	}
	return NULL;
}

struct error *stack_tree_build(struct stack_tree *tree)
{
	const struct profile *profile = tree->profile;
	uint32_t table = profile_main_table(profile);

	/* Most nodes make one branch, and growing by steps would leave as much again in the heap.
	 */
	TRY_ALLOC(vec_reserve(&tree->branches, profile->nodes.len + profile->nodes.len / 8) &&
		  vec_resize(&tree->branches, 1) &&
		  vec_resize(&tree->function_labels, profile->functions.keys.len) &&
		  vec_resize(&tree->context_bases, profile->contexts.keys.len) &&
		  vec_resize(&tree->hints, profile->nodes.len));
	if (tree->entry_branches)
		TRY_ALLOC(vec_resize(tree->entry_branches, profile->entries.len));
	vec_each(entry, &profile->entries)
		if (profile_context(profile, entry->context)->table == table)
			TRY(add_entry(tree, entry));
	TRY(settle_labels(tree));
	return link_children(tree);
}
