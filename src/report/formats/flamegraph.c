/* A profile's stacks as a flame graph. */
#include "formats.h"

#include "flame.h"
#include "formatting.h"
#include "stack_tree.h"

static const uint32_t colours[] = {
	[LAYER_XEN] = 0xc4a3f0,	 [LAYER_KERNEL] = 0xf5ab62, [LAYER_MODULE] = 0xead566,
	[LAYER_USER] = 0x7dc4ea, [NO_LAYER] = 0xd0d5dc,
};

static struct error *describe(struct flame_box *box, uint32_t layer, struct tally tally,
			      const struct table *table, struct intern *tooltips)
{
	AUTO_BUFFER struct buffer text = { 0 };

	buffer_printf(&text, "%s (%s, %s, %s", box->name,
		      format_plural(tally.samples, "sample").text,
		      format_weight(tally.weight, table->unit).text,
		      format_share(tally.weight, table->shown.weight).text);
	if (layer != NO_LAYER)
		buffer_printf(&text, ", %s", layer_name(layer));
	buffer_printf(&text, ")");

	uint32_t id = intern_add_string(tooltips, buffer_string(&text));

	TRY_ALLOC(id && !text.failed);
	box->tooltip = intern_get(tooltips, id);
	box->colour = colours[layer];
	return NULL;
}

static struct error *make_boxes(struct stack_tree *tree, const struct table *table,
				struct intern *tooltips, flame_box_vec *boxes)
{
	struct branch *branches = tree->branches.data;
	CLEANUP(map_deinit) struct map shown = { 0 }; /* by branch, its box plus one */

	for (size_t id = tree->branches.len; --id;)
		tally_add(&branches[branches[id].parent].tally, branches[id].tally);
	for (size_t id = 0; id < tree->branches.len; id++) {
		const struct branch *branch = &branches[id];
		const uint32_t parent = id ? (uint32_t)map_get(&shown, branch->parent) : 1;

		if (!parent)
			continue;

		struct flame_box box = { .parent = parent - 1,
					 .name = id ? intern_get(&tree->labels, branch->label)
						    : "all",
					 .weight = branch->tally.weight };

		if (!id || flame_shows(box.weight, branches[0].tally.weight)) {
			TRY(describe(&box, id ? stack_tree_layer(tree, branch->label) : NO_LAYER,
				     branch->tally, table, tooltips));
			TRY_ALLOC(map_put(&shown, id, boxes->len + 1));
		}
		TRY_ALLOC(vec_push(boxes, box));
	}
	return NULL;
}

static struct error *write_flamegraph(const struct profile *profile, FILE *to)
{
	CLEANUP(stack_tree_deinit) struct stack_tree tree = { .profile = profile };
	CLEANUP(intern_deinit) struct intern tooltips = { 0 };
	CLEANUP(flame_box_vec_deinit) flame_box_vec boxes = { 0 };
	AUTO_BUFFER struct buffer title = { 0 };

	if (!profile_main_table(profile))
		return flame_write("No samples", NULL, 0, to);
	TRY(stack_tree_build(&tree));

	const struct table *table = BY_ID(profile->tables, profile_main_table(profile));

	TRY(make_boxes(&tree, table, &tooltips, &boxes));
	buffer_printf(&title,
		      "%s: %s in %s. Xen is purple, kernels orange, modules yellow, programs blue.",
		      table->event, format_weight(table->shown.weight, table->unit).text,
		      format_plural(table->shown.samples, "sample").text);
	TRY_ALLOC(!title.failed);
	return flame_write(buffer_string(&title), boxes.data, boxes.len, to);
}

const struct report_format flamegraph_format = {
	.name = "flamegraph",
	.needs_stacks = true,
	.is_export = true,
	.write = write_flamegraph,
};
