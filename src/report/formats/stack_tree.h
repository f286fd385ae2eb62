/* The stacks of a profile's main table, merged where they read the same. */
#pragma once

#include "profile.h"

struct branch {
	uint32_t parent; /* a lower id */
	uint32_t label;
	uint32_t first_child;
	uint32_t next_sibling;
	struct tally tally; /* of the stacks that end here */
};

/* Where a node of the profile was last put: entries with the same first frames share callers. */
struct placement_hint {
	uint32_t base;
	uint32_t branch;
};

/* Only where two images have a function of one name is that not enough for a label. */
struct label_use {
	uint32_t function; /* the first that had the label */
	uint32_t plain;	   /* if several images have the name: the label without an image */
};

/* Set the first three fields, and leave the rest zero. */
struct stack_tree {
	const struct profile *profile;
	bool is_folded; /* labels have no ';', domains have no names, and layers are merged */
	u32_vec *entry_branches; /* if not NULL, gets where each entry of the table ends, by id - 1
				  */
	struct intern labels;	 /* printable */
	VEC(struct branch) branches; /* indexed by id; 0 is the root, and has no label */
	struct map forks;
	u32_vec function_labels;
	VEC(struct label_use) uses; /* by label */
	u32_vec context_bases;
	VEC(struct placement_hint) hints;
	u32_vec path;
	struct buffer text;
};

/* Children are linked in the order of their labels. */
MUST_CHECK struct error *stack_tree_build(struct stack_tree *tree);
void stack_tree_deinit(struct stack_tree *tree);

/* Unless the tree is folded, a label's text is followed by a NUL and its layer. */
static inline uint32_t stack_tree_layer(const struct stack_tree *tree, uint32_t label)
{
	const struct intern_key *key = BY_ID(tree->labels.keys, label);

	return (uint8_t)key->bytes[key->size - 1];
}
