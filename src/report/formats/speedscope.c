/* One "sampled" profile, as https://www.speedscope.app/file-format-schema.json describes it. */
#include "formats.h"

#include <inttypes.h>
#include <string.h>

#include "json_text.h"
#include "stack_tree.h"

/* Samples that follow one another with one stack. */
struct stack_run {
	uint32_t branch;
	uint64_t weight;
};

typedef VEC(struct stack_run) stack_run_vec;

static void stack_run_vec_deinit(stack_run_vec *runs)
{
	vec_deinit(runs);
}

static struct error *list_runs(const struct stack_tree *tree, stack_run_vec *runs)
{
	vec_each(sample, &tree->profile->timeline.samples) {
		const uint32_t branch = *BY_ID(*tree->entry_branches, sample->entry);

		if (branch && runs->len && runs->data[runs->len - 1].branch == branch)
			runs->data[runs->len - 1].weight += sample->weight;
		else if (branch)
			TRY_ALLOC(vec_push(runs, (struct stack_run){ branch, sample->weight }));
	}
	return NULL;
}

static struct error *put_stacks(struct stack_tree *tree, const stack_run_vec *runs, FILE *to)
{
	const struct branch *branches = tree->branches.data;
	u32_vec *path = &tree->path;
	size_t count = 0;

	vec_each(run, runs) {
		for (uint32_t id = run->branch; id; id = branches[id].parent)
			TRY_ALLOC(vec_push(path, branches[id].label - 1));
		json_begin_item(count++, 3, to);
		for (char separator = '['; path->len; separator = ',')
			fprintf(to, "%c%u", separator, path->data[--path->len]);
		fputc(']', to);
	}
	return NULL;
}

static struct error *put_profile(struct stack_tree *tree, const struct table *table, FILE *to)
{
	CLEANUP(stack_run_vec_deinit) stack_run_vec runs = { 0 };
	size_t count = 0;

	TRY(list_runs(tree, &runs));
	fputs("\n  {\"type\": \"sampled\", ", to);
	json_field("name", table->event, to);
	json_field("unit", unit_is_time(table->unit) ? "nanoseconds" : "none", to);
	fprintf(to, "\"startValue\": 0, \"endValue\": %" PRIu64 ", \"samples\": [",
		table->shown.weight);
	TRY(put_stacks(tree, &runs, to));
	fputs("],\n  \"weights\": [", to);
	vec_each(run, &runs)
		fprintf(to, "%s%" PRIu64, count++ ? "," : "", run->weight);
	fputs("]}", to);
	return NULL;
}

static struct error *write_speedscope(const struct profile *profile, FILE *to)
{
	CLEANUP(u32_vec_deinit) u32_vec entry_branches = { 0 };
	CLEANUP(stack_tree_deinit)
	struct stack_tree tree = { .profile = profile, .entry_branches = &entry_branches };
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
	.times = TIMES_OF_SAMPLES,
	.write = write_speedscope,
};
