/* One "sampled" profile, as https://www.speedscope.app/file-format-schema.json describes it. */
#include "formats.h"

#include <inttypes.h>
#include <string.h>

#include "json_text.h"
#include "stack_tree.h"

static struct error *put_stacks(struct stack_tree *tree, FILE *to)
{
	const struct branch *branches = tree->branches.data;
	u32_vec *path = &tree->path;
	size_t count = 0;

	vec_each(branch, &tree->branches) {
		if (tally_is_empty(branch->tally))
			continue;
		for (const struct branch *at = branch; at != branches; at = &branches[at->parent])
			TRY_ALLOC(vec_push(path, at->label - 1));
		json_begin_item(count++, 3, to);
		for (char separator = '['; path->len; separator = ',')
			fprintf(to, "%c%u", separator, path->data[--path->len]);
		fputc(']', to);
	}
	return NULL;
}

static struct error *put_profile(struct stack_tree *tree, const struct table *table, FILE *to)
{
	size_t count = 0;

	fputs("\n  {\"type\": \"sampled\", ", to);
	json_field("name", table->event, to);
	json_field("unit", unit_is_time(table->unit) ? "nanoseconds" : "none", to);
	fprintf(to, "\"startValue\": 0, \"endValue\": %" PRIu64 ", \"samples\": [",
		table->shown.weight);
	TRY(put_stacks(tree, to));
	fputs("],\n  \"weights\": [", to);
	vec_each(branch, &tree->branches)
		if (!tally_is_empty(branch->tally))
			fprintf(to, "%s%" PRIu64, count++ ? "," : "", branch->tally.weight);
	fputs("]}", to);
	return NULL;
}

static struct error *write_speedscope(const struct profile *profile, FILE *to)
{
	CLEANUP(stack_tree_deinit) struct stack_tree tree = { .profile = profile };
	uint32_t table = profile_main_table(profile);

	TRY(stack_tree_build(&tree));
	fputs("{\"$schema\": \"https://www.speedscope.app/file-format-schema.json\",\n"
	      " \"exporter\": \"xprof " XPROF_VERSION "\",\n \"shared\": {\"frames\": [",
	      to);
	for (uint32_t label = 1; label <= tree.labels.keys.len; label++) {
		json_begin_item(label - 1, 2, to);
		fputs("{\"name\": ", to);
		json_string(intern_get(&tree.labels, label), to);
		fputc('}', to);
	}
	fputs("]},\n \"profiles\": [", to);
	if (table)
		TRY(put_profile(&tree, BY_ID(profile->tables, table), to));
	fputs("]}\n", to);
	return NULL;
}

const struct report_format speedscope_format = {
	.name = "speedscope",
	.needs_stacks = true,
	.is_export = true,
	.write = write_speedscope,
};
