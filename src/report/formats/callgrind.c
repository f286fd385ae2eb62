/* Valgrind's profile format: each function's own cost, and the cost of each call that it makes. */
#include "formats.h"

#include <inttypes.h>

#include "formatting.h"
#include "labels.h"

/* A function's own cost has no callee. Both are ids in names, and the file is one in texts, or 0.
 */
struct cost {
	uint32_t function, callee;
	uint32_t file, line;
	uint64_t calls;
	struct tally tally;
};

/* A node of the call tree. The one at index 0 has the roots as its children. */
struct call_node {
	uint32_t first_child, next_sibling;
	struct tally total;
};

/* Interned. */
struct name {
	uint32_t image, text;
};

struct graph {
	const struct profile *profile;
	struct intern texts, names;
	uint32_t *function_names, *function_files; /* indexed by id */
	uint32_t *homes;	 /* by name: the file that has most of its cost, or 0 */
	struct call_node *calls; /* indexed by node */
	VEC(struct cost) costs;
	struct intern cost_ids;
};

static void graph_deinit(struct graph *graph)
{
	intern_deinit(&graph->texts);
	intern_deinit(&graph->names);
	free(graph->function_names);
	free(graph->function_files);
	free(graph->homes);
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

/* The cost arises at the line of that node, if it is not 0. */
static struct error *add_cost(struct graph *graph, uint32_t node, struct cost cost)
{
	if (node) {
		const uint32_t function = BY_ID(graph->profile->nodes, node)->function;

		cost.file = graph->function_files[function];
		cost.line = profile_function(graph->profile, function)->line;
	}

	const uint32_t key[] = { cost.function, cost.callee, cost.file, cost.line };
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
		const uint32_t caller = BY_ID(graph->profile->nodes, node)->caller;
		struct cost cost = { .function = node_name(graph, caller),
				     .callee = node_name(graph, node),
				     .calls = total.samples,
				     .tally = total };
		uint32_t next = graph->calls[node].first_child;

		if (on_stack[cost.callee]++)
			cost.tally = (struct tally){ 0 };
		if (cost.function)
			TRY(add_cost(graph, caller, cost));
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
			TRY(add_cost(graph, 0,
				     (struct cost){ .function = root,
						    .callee = node_name(graph, node),
						    .calls = total.samples,
						    .tally = total }));
	}
	return NULL;
}

static struct error *sum_costs(struct graph *graph, uint32_t table)
{
	const struct profile *profile = graph->profile;
	struct call_node *calls = graph->calls = calloc(profile->nodes.len + 1, sizeof(*calls));

	graph->function_names = calloc(profile->functions.keys.len + 1, sizeof(uint32_t));
	graph->function_files = calloc(profile->functions.keys.len + 1, sizeof(uint32_t));
	TRY_ALLOC(calls && graph->function_names && graph->function_files);
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);
		AUTO_BUFFER struct buffer file = { 0 };

		TRY(name_function(graph, function, &graph->function_names[id]));
		append_printable(&file, function->file ?: "");
		if (file.len)
			TRY_ALLOC(graph->function_files[id] =
					  intern_add_string(&graph->texts, buffer_string(&file)));
	}
	vec_each(entry, &profile->entries) {
		if (profile_context(profile, entry->context)->table != table)
			continue;
		tally_add(&calls[entry->node].total, entry->tally);
		TRY(add_cost(graph, entry->node,
			     (struct cost){ .function = node_name(graph, entry->node),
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

	return COMPARE(pair_key(a->function, a->file), pair_key(b->function, b->file))
		       ?: COMPARE(pair_key(a->line, a->callee), pair_key(b->line, b->callee));
}

/* The costs must be sorted. A function's other files are those of code that was inlined in it. */
static struct error *find_homes(struct graph *graph)
{
	uint64_t most = 0, sum = 0;

	TRY_ALLOC(graph->homes = calloc(graph->names.keys.len + 1, sizeof(*graph->homes)));
	vec_each(cost, &graph->costs) {
		const bool is_same =
			cost > graph->costs.data && cost[-1].function == cost->function;

		most = is_same ? most : 0;
		sum = (is_same && cost[-1].file == cost->file ? sum : 0) + cost->tally.weight;
		if (cost->file && sum >= most) {
			most = sum;
			graph->homes[cost->function] = cost->file;
		}
	}
	return NULL;
}

/* Always with its number, so that a name that begins "(1)" is not taken for one. */
static void put_text(const struct graph *graph, const char *key, uint32_t id, FILE *to)
{
	fprintf(to, "%s=(%u) %s\n", key, id, (const char *)intern_get(&graph->texts, id));
}

/* Readers tell functions apart by file and name, so the image stands in for an unknown file. */
static void put_name(const struct graph *graph, const char *const keys[3], uint32_t id, FILE *to)
{
	const struct name *name = intern_get(&graph->names, id);

	put_text(graph, keys[0], name->image, to);
	put_text(graph, keys[1], graph->homes[id] ?: name->image, to);
	put_text(graph, keys[2], name->text, to);
}

static struct error *write_callgrind(const struct profile *profile, FILE *to)
{
	CLEANUP(graph_deinit) struct graph graph = { .profile = profile };
	AUTO_BUFFER struct buffer event = { 0 };
	uint32_t table = profile_main_table(profile), current = 0, file = 0;
	struct tally total = { 0 };

	TRY(sum_costs(&graph, table));
	vec_sort(&graph.costs, compare_costs);
	TRY(find_homes(&graph));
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
			put_name(&graph, (const char *[]){ "ob", "fl", "fn" }, cost->function, to);
			file = graph.homes[cost->function];
		}
		if (cost->file && cost->file != file)
			put_text(&graph, "fi", file = cost->file, to);
		current = cost->function;
		if (cost->callee) {
			put_name(&graph, (const char *[]){ "cob", "cfi", "cfn" }, cost->callee, to);
			/* With no calls, readers would take the cost for the caller's own. */
			fprintf(to, "calls=%" PRIu64 " 0\n", MAX(cost->calls, 1));
		}
		fprintf(to, "%u %" PRIu64 " %" PRIu64 "\n", cost->line, cost->tally.weight,
			cost->tally.samples);
	}
	return NULL;
}

const struct report_format callgrind_format = {
	.name = "callgrind",
	.needs_stacks = true,
	.is_export = true,
	.keys = "srcline",
	.write = write_callgrind,
};
