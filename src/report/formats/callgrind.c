/* Valgrind's profile format: each function's own cost, and the cost of each call that it makes. */
#include "formats.h"

#include <inttypes.h>

#include "labels.h"
#include "words.h"

/* A function's own cost has no callee. Both are ids in names. */
struct cost {
	uint32_t function, callee;
	struct tally tally;
};

/* Interned. Readers tell functions apart by file and name, so the image serves as the file. */
struct name {
	uint32_t image, text;
};

struct graph {
	const struct profile *profile;
	struct intern texts, names;
	uint32_t *function_names; /* indexed by id */
	VEC(struct cost) costs;
	struct intern cost_ids;
};

static void graph_deinit(struct graph *graph)
{
	intern_deinit(&graph->texts);
	intern_deinit(&graph->names);
	free(graph->function_names);
	vec_deinit(&graph->costs);
	intern_deinit(&graph->cost_ids);
}

static struct error *name_function(struct graph *graph, const struct function *function,
				   uint32_t *id)
{
	const struct profile *profile = graph->profile;
	AUTO_BUFFER struct buffer image = { 0 };
	AUTO_BUFFER struct buffer text = { 0 };

	append_printable(&image, *BY_ID(profile->image_labels, function->image));
	append_function_name(&text, profile, function);
	if (profile->has_guests && function->layer != LAYER_XEN) {
		append_printable(&text, " in domain ");
		append_printable(&text, *BY_ID(profile->domain_labels,
					       profile_image(profile, function->image)->domain));
	}

	struct name name = { intern_add_string(&graph->texts, buffer_string(&image)),
			     intern_add_string(&graph->texts, buffer_string(&text)) };

	*id = intern_add(&graph->names, &name, sizeof(name));
	TRY_ALLOC(name.image && name.text && *id && !image.failed && !text.failed);
	return NULL;
}

static uint32_t node_name(const struct graph *graph, uint32_t node)
{
	return node ? graph->function_names[BY_ID(graph->profile->nodes, node)->function] : 0;
}

static struct error *add_cost(struct graph *graph, uint32_t node, uint32_t callee,
			      struct tally tally)
{
	const uint32_t key[] = { node_name(graph, node), node_name(graph, callee) };
	uint32_t id = intern_add(&graph->cost_ids, key, sizeof(key));

	TRY_ALLOC(id);
	if (id > graph->costs.len)
		TRY_ALLOC(vec_push(&graph->costs, (struct cost){ key[0], key[1], tally }));
	else
		tally_add(&BY_ID(graph->costs, id)->tally, tally);
	return NULL;
}

static struct error *sum_costs(struct graph *graph, uint32_t table)
{
	const struct profile *profile = graph->profile;
	AUTO_FREE struct tally *totals = calloc(profile->nodes.len + 1, sizeof(*totals));

	graph->function_names = calloc(profile->functions.keys.len + 1, sizeof(uint32_t));
	TRY_ALLOC(totals && graph->function_names);
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++)
		TRY(name_function(graph, profile_function(profile, id),
				  &graph->function_names[id]));
	vec_each(entry, &profile->entries) {
		if (profile_context(profile, entry->context)->table != table)
			continue;
		tally_add(&totals[entry->node], entry->tally);
		TRY(add_cost(graph, entry->node, 0, entry->tally));
	}
	for (uint32_t node = (uint32_t)profile->nodes.len; node; node--) {
		uint32_t caller = BY_ID(profile->nodes, node)->caller;

		if (!caller || !totals[node].samples)
			continue;
		tally_add(&totals[caller], totals[node]);
		TRY(add_cost(graph, caller, node, totals[node]));
	}
	return NULL;
}

static int compare_costs(const void *left, const void *right)
{
	const struct cost *a = left, *b = right;

	return COMPARE(pair_key(a->function, a->callee), pair_key(b->function, b->callee));
}

/* Always with its number, so that a name that begins "(1)" is not taken for one. */
static void put_name(const struct graph *graph, const char *file_key, const char *name_key,
		     uint32_t id, FILE *to)
{
	const struct name *name = intern_get(&graph->names, id);

	fprintf(to, "%s=(%u) %s\n%s=(%u) %s\n", file_key, name->image,
		(const char *)intern_get(&graph->texts, name->image), name_key, name->text,
		(const char *)intern_get(&graph->texts, name->text));
}

struct error *write_callgrind(const struct profile *profile, FILE *to)
{
	CLEANUP(graph_deinit) struct graph graph = { .profile = profile };
	AUTO_BUFFER struct buffer event = { 0 };
	uint32_t table = profile_main_table(profile), current = 0;
	struct tally total = { 0 };

	TRY(sum_costs(&graph, table));
	vec_sort(&graph.costs, compare_costs);
	if (table) {
		total = BY_ID(profile->tables, table)->shown;
		append_printable(&event, BY_ID(profile->tables, table)->event);
		append_printable(&event, " in ");
		append_printable(&event, BY_ID(profile->tables, table)->unit);
	}
	fprintf(to,
		"# callgrind format\nversion: 1\ncreator: xprof " XPROF_VERSION "\n"
		"desc: Weight: %s\npositions: line\nevents: Weight Samples\n"
		"summary: %" PRIu64 " %" PRIu64 "\n",
		buffer_string(&event), total.weight, total.samples);
	TRY_ALLOC(!event.failed);
	vec_each(cost, &graph.costs) {
		if (cost->function != current) {
			fputc('\n', to);
			put_name(&graph, "fl", "fn", cost->function, to);
		}
		current = cost->function;
		if (cost->callee) {
			put_name(&graph, "cfi", "cfn", cost->callee, to);
			fprintf(to, "calls=%" PRIu64 " 0\n", cost->tally.samples);
		}
		fprintf(to, "0 %" PRIu64 " %" PRIu64 "\n", cost->tally.weight, cost->tally.samples);
	}
	return NULL;
}
