/* Both profiles' stacks in one tree. Widths are the mean of the two, so that what went is seen. */
#include "comparison.h"

#include <math.h>
#include <string.h>

#include "formats/flame.h"
#include "formatting.h"

#define NOISE_COLOUR 0xd8d8d8
#define WIDTH_OF_SIDE 1e12

/* Interned. A domain's box has only the domain in its identity. */
struct box_key {
	uint64_t parent;
	struct function_identity identity;
};

struct diff_tree {
	struct intern strings, keys; /* the root has id 0, and no key */
	VEC(struct change) changes;  /* by id; the sums take in all callees */
	VEC(struct flame_box) boxes;
	u32_vec path;
};

static void tree_deinit(struct diff_tree *tree)
{
	intern_deinit(&tree->strings);
	intern_deinit(&tree->keys);
	vec_deinit(&tree->changes);
	vec_deinit(&tree->boxes);
	vec_deinit(&tree->path);
}

static struct error *descend(struct diff_tree *tree, struct function_identity identity,
			     enum side side, const struct diff_entry *entry, uint32_t *box)
{
	const struct box_key key = { *box, identity };

	*box = intern_add(&tree->keys, &key, sizeof(key));
	TRY_ALLOC(*box && vec_resize(&tree->changes, tree->keys.keys.len + 1));
	moments_add(&tree->changes.data[*box].sums[side], entry->sum);
	return NULL;
}

static struct error *add_entry(struct diff_tree *tree, const struct diff *diff, enum side side,
			       const struct diff_entry *entry)
{
	const struct profile *profile = diff->inputs[side].profile;
	const bool has_guests =
		diff->inputs[BEFORE].profile->has_guests || diff->inputs[AFTER].profile->has_guests;
	struct function_identity identity;
	uint32_t box = 0;

	tree->path.len = 0;
	for (uint32_t node = entry->node; node; node = BY_ID(profile->nodes, node)->caller)
		TRY_ALLOC(vec_push(&tree->path, BY_ID(profile->nodes, node)->function));
	moments_add(&tree->changes.data[0].sums[side], entry->sum);
	while (tree->path.len) {
		TRY(diff_identify(&tree->strings, profile, entry->context,
				  tree->path.data[--tree->path.len], &identity));
		if (!box && has_guests)
			TRY(descend(tree, (struct function_identity){ .domain = identity.domain },
				    side, entry, &box));
		TRY(descend(tree, identity, side, entry, &box));
	}
	return NULL;
}

/* Red for more and blue for less: the deeper, the larger the change against the box's own size. */
static uint32_t colour_of(double before, double after)
{
	const uint32_t pale = (uint32_t)(200 - 110 * fabs(after - before) / fmax(before, after));

	return after > before ? 0xff0000 | pale << 8 | pale : pale << 16 | (pale + 20) << 8 | 0xff;
}

static struct error *add_box(struct diff_tree *tree, const struct diff *diff, uint32_t id)
{
	const struct box_key *key = id ? intern_get(&tree->keys, id) : NULL;
	struct change *change = &tree->changes.data[id];
	struct flame_box box = { .name = "all", .colour = NOISE_COLOUR };
	AUTO_BUFFER struct buffer tooltip = { 0 };
	double sizes[SIDE_COUNT];

	if (key) {
		const struct function_identity *identity = &key->identity;

		box.parent = (uint32_t)key->parent;
		box.name = identity->symbol ?: identity->image ?: *identity->domain ? identity->domain : "[host]";
	}
	diff_judge(diff, change, key ? key->identity.domain : NULL, tree->changes.len);
	buffer_printf(&tooltip, "%s:", box.name);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const uint64_t weight = change->sums[side].weight;
		const uint64_t most = MAX(diff->wholes[BEFORE].weight, diff->wholes[AFTER].weight);

		sizes[side] =
			percent_of(weight,
				   diff->options.absolute ? most : diff->wholes[side].weight) /
			100;
		box.weight += (uint64_t)(sizes[side] * WIDTH_OF_SIDE);
		buffer_printf(&tooltip, " %s %s (%s),", side == BEFORE ? "before" : "after",
			      format_share(weight, diff->wholes[side].weight).text,
			      format_weight(weight, diff->unit).text);
	}
	buffer_printf(&tooltip, " %s noise", is_significant(diff, change) ? "beyond" : "within");
	if (is_significant(diff, change))
		box.colour = colour_of(sizes[BEFORE], sizes[AFTER]);

	const uint32_t kept = intern_add_string(&tree->strings, buffer_string(&tooltip));

	TRY_ALLOC(kept && !tooltip.failed);
	box.tooltip = intern_get(&tree->strings, kept);
	TRY_ALLOC(vec_push(&tree->boxes, box));
	return NULL;
}

struct error *diff_write_flamegraph(const struct diff *diff, FILE *to)
{
	CLEANUP(tree_deinit) struct diff_tree tree = { 0 };
	AUTO_BUFFER struct buffer title = { 0 };

	TRY_ALLOC(vec_resize(&tree.changes, 1));
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		const struct diff_input *input = &diff->inputs[side];

		vec_each(entry, &input->entries)
			if (profile_context(input->profile, entry->context)->table == input->table)
				TRY(add_entry(&tree, diff, side, entry));
	}
	for (uint32_t id = 0; id < tree.changes.len; id++)
		TRY(add_box(&tree, diff, id));
	buffer_printf(&title, "%s from %s to %s: red is more, blue is less, grey is noise",
		      diff->event, basename(diff->inputs[BEFORE].path),
		      basename(diff->inputs[AFTER].path));
	return flame_write(buffer_string(&title), tree.boxes.data, tree.boxes.len, to);
}
