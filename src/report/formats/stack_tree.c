#include "stack_tree.h"

#include <string.h>

#include "labels.h"
#include "words.h"

void stack_tree_deinit(struct stack_tree *tree)
{
	intern_deinit(&tree->labels);
	vec_deinit(&tree->branches);
	map_deinit(&tree->children);
	vec_deinit(&tree->function_labels);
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
	TRY_ALLOC(*label);
	return NULL;
}

/* Moves *branch to its child with that label. */
static struct error *descend(struct stack_tree *tree, uint32_t label, uint32_t *branch)
{
	uint64_t key = pair_key(*branch, label);
	uint64_t child = map_get(&tree->children, key);

	if (!child) {
		child = tree->branches.len;
		TRY_ALLOC(child < INT32_MAX &&
			  vec_push(&tree->branches,
				   (struct branch){ .parent = *branch, .label = label }) &&
			  map_put(&tree->children, key, child));
	}
	*branch = (uint32_t)child;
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

static struct error *descend_by_function(struct stack_tree *tree, uint32_t id, uint32_t *branch)
{
	uint32_t *label = BY_ID(tree->function_labels, id);

	if (!*label) {
		const struct function *function = profile_function(tree->profile, id);

		append_function_name(&tree->text, tree->profile, function);
		TRY(make_label(tree, function->layer, label));
	}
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
	if (context->cut_in)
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
	return NULL;
}

static int compare_labels_backwards(const void *a, const void *b, void *labels)
{
	return strcmp(intern_get(labels, *(const uint32_t *)b),
		      intern_get(labels, *(const uint32_t *)a));
}

/* Puts each branch's children in the order of their labels, sorting only the labels. */
static struct error *link_children(struct stack_tree *tree)
{
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	CLEANUP(u32_vec_deinit) u32_vec first_with_label = { 0 };
	struct branch *branches = tree->branches.data;
	size_t count = tree->labels.keys.len;

	if (!count)
		return NULL;
	TRY_ALLOC(vec_resize(&order, count) && vec_resize(&first_with_label, count));
	for (uint32_t label = 1; label <= count; label++)
		*BY_ID(order, label) = label;
	qsort_r(order.data, count, sizeof(*order.data), compare_labels_backwards, &tree->labels);

	/* For now, next_sibling chains the branches that have the same label. */
	for (uint32_t id = 1; id < tree->branches.len; id++) {
		branches[id].next_sibling = *BY_ID(first_with_label, branches[id].label);
		*BY_ID(first_with_label, branches[id].label) = id;
	}
	vec_each(label, &order) {
		for (uint32_t id = *BY_ID(first_with_label, *label), next; id; id = next) {
			next = branches[id].next_sibling;
			branches[id].next_sibling = branches[branches[id].parent].first_child;
			branches[branches[id].parent].first_child = id;
		}
	}
	return NULL;
}

struct error *stack_tree_build(struct stack_tree *tree)
{
	const struct profile *profile = tree->profile;
	uint32_t table = profile_main_table(profile);

	TRY_ALLOC(vec_resize(&tree->branches, 1) &&
		  vec_resize(&tree->function_labels, profile->functions.keys.len) &&
		  vec_resize(&tree->context_bases, profile->contexts.keys.len) &&
		  vec_resize(&tree->hints, profile->nodes.len));
	vec_each(entry, &profile->entries)
		if (profile_context(profile, entry->context)->table == table)
			TRY(add_entry(tree, entry));
	return link_children(tree);
}
