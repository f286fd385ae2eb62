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
	box->weight = tally.weight;
	box->colour = colours[layer];
	return NULL;
}

static struct error *write_flamegraph(const struct profile *profile, FILE *to)
{
	CLEANUP(stack_tree_deinit) struct stack_tree tree = { .profile = profile };
	CLEANUP(intern_deinit) struct intern tooltips = { 0 };
	AUTO_BUFFER struct buffer title = { 0 };

	if (!profile_main_table(profile))
		return flame_write("No samples", NULL, 0, to);
	TRY(stack_tree_build(&tree));

	const struct table *table = BY_ID(profile->tables, profile_main_table(profile));
	AUTO_FREE struct flame_box *boxes = calloc(tree.branches.len, sizeof(*boxes));

	TRY_ALLOC(boxes);
	for (size_t id = tree.branches.len; id--;) {
		const struct branch *branch = &tree.branches.data[id];

		if (id)
			tally_add(&tree.branches.data[branch->parent].tally, branch->tally);
		boxes[id].parent = branch->parent;
		boxes[id].name = id ? intern_get(&tree.labels, branch->label) : "all";
		TRY(describe(&boxes[id], id ? stack_tree_layer(&tree, branch->label) : NO_LAYER,
			     branch->tally, table, &tooltips));
	}
	buffer_printf(&title,
		      "%s: %s in %s. Xen is purple, kernels orange, modules yellow, programs blue.",
		      table->event, format_weight(table->shown.weight, table->unit).text,
		      format_plural(table->shown.samples, "sample").text);
	TRY_ALLOC(!title.failed);
	return flame_write(buffer_string(&title), boxes, tree.branches.len, to);
}

const struct report_format flamegraph_format = {
	.name = "flamegraph",
	.needs_stacks = true,
	.is_export = true,
	.write = write_flamegraph,
};
