/* Valgrind's profile format: each function's own cost, and the cost of each call that it makes. */
#include "formats.h"

#include <inttypes.h>

#include "formatting.h"
#include "labels.h"

/* A function's own cost has no callee. Both are ids in names. */
struct cost {
	uint32_t function, callee;
	uint64_t calls;
	struct tally tally;
};

/* A node of the call tree. The one at index 0 has the roots as its children. */
struct call_node {
	uint32_t first_child, next_sibling;
	struct tally total;
};

/* Interned. Readers tell functions apart by file and name, so the image serves as the file. */
struct name {
	uint32_t image, text;
};

struct graph {
	const struct profile *profile;
	struct intern texts, names;
	uint32_t *function_names; /* indexed by id */
	struct call_node *calls;  /* indexed by node */
	VEC(struct cost) costs;
	struct intern cost_ids;
};

static void graph_deinit(struct graph *graph)
{
	intern_deinit(&graph->texts);
	intern_deinit(&graph->names);
	free(graph->function_names);
	free(graph->calls);
	vec_deinit(&graph->costs);
	intern_deinit(&graph->cost_ids);
}

static struct error *add_name(struct graph *graph, const char *image, const char *text,
			      uint32_t *id)
{
	struct name name = { intern_add_string(&graph->texts, image),
			     intern_add_string(&graph->texts, text) };

	*id = intern_add(&graph->names, &name, sizeof(name));
	TRY_ALLOC(name.image && name.text && *id);
	return NULL;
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

	TRY(add_name(graph, buffer_string(&image), buffer_string(&text), id));
	TRY_ALLOC(!image.failed && !text.failed);
	return NULL;
}

static uint32_t node_name(const struct graph *graph, uint32_t node)
{
	return node ? graph->function_names[BY_ID(graph->profile->nodes, node)->function] : 0;
}

static struct error *add_cost(struct graph *graph, struct cost cost)
{
	const uint32_t key[] = { cost.function, cost.callee };
	uint32_t id = intern_add(&graph->cost_ids, key, sizeof(key));

	TRY_ALLOC(id);
	if (id > graph->costs.len) {
		TRY_ALLOC(vec_push(&graph->costs, cost));
		return NULL;
	}
	BY_ID(graph->costs, id)->calls += cost.calls;
	tally_add(&BY_ID(graph->costs, id)->tally, cost.tally);
	return NULL;
}

/*
 * Readers take a function's inclusive cost from the calls to it. So a call to a function that is
 * on the stack already costs nothing: the outermost call has that cost.
 */
static struct error *add_calls(struct graph *graph)
{
	AUTO_FREE uint32_t *on_stack = calloc(graph->names.keys.len + 1, sizeof(*on_stack));

	TRY_ALLOC(on_stack);
	for (uint32_t node = graph->calls[0].first_child; node;) {
		const struct tally total = graph->calls[node].total;
		struct cost cost = { node_name(graph, BY_ID(graph->profile->nodes, node)->caller),
				     node_name(graph, node), total.samples, total };
		uint32_t next = graph->calls[node].first_child;

		if (on_stack[cost.callee]++)
			cost.tally = (struct tally){ 0 };
		if (cost.function)
			TRY(add_cost(graph, cost));
		for (; !next && node; node = BY_ID(graph->profile->nodes, node)->caller) {
			on_stack[node_name(graph, node)]--;
			next = graph->calls[node].next_sibling;
		}
		node = next;
	}
	return NULL;
}

/* For the same reason, a function that has callers needs one where a stack begins with it. */
static struct error *add_root_calls(struct graph *graph)
{
	uint32_t root;

	TRY(add_name(graph, "[unknown]", "[unknown caller]", &root));

	AUTO_FREE bool *is_called = calloc(graph->names.keys.len + 1, sizeof(*is_called));

	TRY_ALLOC(is_called);
	vec_each(cost, &graph->costs)
		is_called[cost->callee] = true;
	for (uint32_t node = graph->calls[0].first_child; node;
	     node = graph->calls[node].next_sibling) {
		const struct tally total = graph->calls[node].total;

		if (is_called[node_name(graph, node)])
			TRY(add_cost(graph, (struct cost){ root, node_name(graph, node),
							   total.samples, total }));
	}
	return NULL;
}

static struct error *sum_costs(struct graph *graph, uint32_t table)
{
	const struct profile *profile = graph->profile;
	struct call_node *calls = graph->calls = calloc(profile->nodes.len + 1, sizeof(*calls));

	graph->function_names = calloc(profile->functions.keys.len + 1, sizeof(uint32_t));
	TRY_ALLOC(calls && graph->function_names);
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++)
		TRY(name_function(graph, profile_function(profile, id),
				  &graph->function_names[id]));
	vec_each(entry, &profile->entries) {
		if (profile_context(profile, entry->context)->table != table)
			continue;
		tally_add(&calls[entry->node].total, entry->tally);
		TRY(add_cost(graph, (struct cost){ .function = node_name(graph, entry->node),
						   .tally = entry->tally }));
	}
	for (uint32_t node = (uint32_t)profile->nodes.len; node; node--) {
		struct call_node *caller = &calls[BY_ID(profile->nodes, node)->caller];

		if (tally_is_empty(calls[node].total))
			continue;
		tally_add(&caller->total, calls[node].total);
		calls[node].next_sibling = caller->first_child;
		caller->first_child = node;
	}
	TRY(add_calls(graph));
	return add_root_calls(graph);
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

static struct error *write_callgrind(const struct profile *profile, FILE *to)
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
			/* With no calls, readers would take the cost for the caller's own. */
			fprintf(to, "calls=%" PRIu64 " 0\n", MAX(cost->calls, 1));
		}
		fprintf(to, "0 %" PRIu64 " %" PRIu64 "\n", cost->tally.weight, cost->tally.samples);
	}
	return NULL;
}

const struct report_format callgrind_format = {
	.name = "callgrind",
	.needs_stacks = true,
	.is_export = true,
	.write = write_callgrind,
};
