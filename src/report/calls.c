/* Builds a table's call tree, and sums rows over it. */
#include "calls.h"

#include <string.h>

#include "warnings.h"

#define NAMESAKES_LISTED 4

/* A node of the call tree, apart for each set of contexts that the sort keys tell apart. */
struct call {
	uint32_t caller, first_callee, next_sibling;
	uint32_t function;
	uint32_t context; /* one of the set */
	uint32_t row;	  /* that it counts for in the sum at hand, or 0 */
	struct tally self, total;
};

/* The first call that was made of a node. */
struct first_call {
	uint32_t set, id;
};

struct call_tree {
	struct row_maker *maker;
	VEC(struct call) calls; /* indexed by id; 0 is above the roots */
	VEC(struct first_call) firsts;
	struct map others;	    /* ids, by set of contexts and node */
	struct map rows;	    /* of the sum at hand, by context and function */
	struct intern operand_keys; /* of callers' rows that have one, by cells and operand */
	u32_vec operand_rows;
	u32_vec path;
};

static void tree_deinit(struct call_tree *tree)
{
	vec_deinit(&tree->calls);
	vec_deinit(&tree->firsts);
	map_deinit(&tree->others);
	map_deinit(&tree->rows);
	intern_deinit(&tree->operand_keys);
	vec_deinit(&tree->operand_rows);
	vec_deinit(&tree->path);
}

static uint32_t find_call(const struct call_tree *tree, uint32_t set, uint32_t node)
{
	struct first_call first = *BY_ID(tree->firsts, node);

	return !first.id || first.set == set
		       ? first.id
		       : (uint32_t)map_get(&tree->others, pair_key(set, node));
}

static bool remember_call(struct call_tree *tree, uint32_t set, uint32_t node, uint32_t id)
{
	struct first_call *first = BY_ID(tree->firsts, node);

	if (first->id)
		return map_put(&tree->others, pair_key(set, node), id);
	*first = (struct first_call){ set, id };
	return true;
}

static struct error *add_entry(struct call_tree *tree, const struct entry *entry)
{
	const struct profile *profile = tree->maker->profile;
	uint32_t set, id = 0;

	TRY(row_maker_cells(tree->maker, entry->context, 0, &set));
	for (uint32_t node = entry->node; node; node = BY_ID(profile->nodes, node)->caller) {
		id = find_call(tree, set, node);
		if (id)
			break;
		TRY_ALLOC(vec_push(&tree->path, node));
	}
	while (tree->path.len) {
		uint32_t node = tree->path.data[--tree->path.len];
		struct call call = { .caller = id,
				     .next_sibling = tree->calls.data[id].first_callee,
				     .function = BY_ID(profile->nodes, node)->function,
				     .context = entry->context };

		id = (uint32_t)tree->calls.len;
		TRY_ALLOC(id < INT32_MAX && vec_push(&tree->calls, call) &&
			  remember_call(tree, set, node, id));
		tree->calls.data[call.caller].first_callee = id;
	}
	tally_add(&tree->calls.data[id].self, entry->tally);
	tally_add(&tree->calls.data[id].total, entry->tally);
	return NULL;
}

static struct error *grow(struct call_tree *tree, uint32_t table)
{
	const struct profile *profile = tree->maker->profile;

	TRY_ALLOC(vec_resize(&tree->calls, 1) && vec_resize(&tree->firsts, profile->nodes.len));
	vec_each(entry, &profile->entries)
		if (profile_context(profile, entry->context)->table == table)
			TRY(add_entry(tree, entry));
	for (struct call *call = tree->calls.data + tree->calls.len; --call > tree->calls.data;)
		tally_add(&tree->calls.data[call->caller].total, call->total);
	return NULL;
}

/* Adds each call's total to its row, unless a call further out has: that total includes it. */
static struct error *count_once(const struct call_tree *tree, struct row *rows, size_t count)
{
	AUTO_FREE uint32_t *open = calloc(count + 1, sizeof(*open));
	const struct call *calls = tree->calls.data;

	TRY_ALLOC(open);
	for (uint32_t id = calls[0].first_callee; id;) {
		uint32_t row = calls[id].row, next = calls[id].first_callee;

		if (!open[row]++ && row)
			tally_add(&rows[row - 1].with_callees, calls[id].total);
		for (; !next && id; id = calls[id].caller) {
			open[calls[id].row]--;
			next = calls[id].next_sibling;
		}
		id = next;
	}
	return NULL;
}

static struct error *find_row(struct call_tree *tree, row_vec *rows, uint32_t function,
			      struct call *call)
{
	uint64_t key = pair_key(call->context, function);

	call->row = (uint32_t)map_get(&tree->rows, key);
	if (call->row)
		return NULL;
	TRY(row_maker_find(tree->maker, rows, call->context, function, &call->row));
	TRY_ALLOC(map_put(&tree->rows, key, call->row));
	return NULL;
}

static struct error *sum_children(struct call_tree *tree, row_vec *rows)
{
	for (size_t id = 1; id < tree->calls.len; id++) {
		struct call *call = &tree->calls.data[id];

		TRY(find_row(tree, rows, call->function, call));
	}
	return count_once(tree, rows->data, rows->len);
}

/* *out is indexed by function id. */
static struct error *match_functions(const struct profile *profile, const char *symbol, bool **out)
{
	*out = calloc(profile->functions.keys.len + 1, sizeof(**out));
	TRY_ALLOC(*out);
	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);
		const struct function_name name = function_name_of(function);

		if (name.linkage)
			(*out)[id] = function_matches(symbol, &name) ||
				     strcmp(symbol, function_label(profile, function)) == 0;
		else
			(*out)[id] = !name.name && strcmp(symbol, UNKNOWN_NAME) == 0;
	}
	return NULL;
}

/* A name without wildcards looks as if it chose one function. */
static struct error *warn_of_namesakes(struct profile *profile, const char *symbol)
{
	CLEANUP(intern_deinit) struct intern labels = { 0 };
	AUTO_BUFFER struct buffer list = { 0 };

	for (uint32_t id = 1; id <= profile->functions.keys.len; id++) {
		const struct function *function = profile_function(profile, id);

		if (function->linkage && strcmp(symbol, function->symbol) == 0)
			TRY_ALLOC(intern_add_string(&labels, function_label(profile, function)));
	}
	if (labels.keys.len < 2)
		return NULL;
	for (uint32_t id = 1; id <= MIN(labels.keys.len, NAMESAKES_LISTED); id++)
		buffer_printf(&list, "%s'%s'", id > 1 ? " or " : "",
			      (const char *)intern_get(&labels, id));
	return warn(profile, URGENT, NULL,
		    "%zu functions are named %s, and are summed here; choose one, such as %s",
		    labels.keys.len, symbol, buffer_string(&list));
}

/* An exit's operand lies between it and the guest's function, and goes in that function's row. */
static struct error *find_callers_row(struct call_tree *tree, row_vec *rows, struct call *call)
{
	const struct profile *profile = tree->maker->profile;
	const struct call *caller = &tree->calls.data[call->caller];
	const struct function *operand = profile_function(profile, caller->function);
	uint32_t cells;

	if (!caller->caller ||
	    !(profile_image(profile, operand->image)->flags & IMAGE_HAS_OPERANDS))
		return find_row(tree, rows, caller->function, call);
	TRY(row_maker_cells(tree->maker, call->context, tree->calls.data[caller->caller].function,
			    &cells));

	const uint64_t key[] = { cells, (uintptr_t)operand->symbol };
	const uint32_t id = intern_add(&tree->operand_keys, key, sizeof(key));

	TRY_ALLOC(id);
	if (id > tree->operand_rows.len)
		TRY_ALLOC(vec_push(rows,
				   (struct row){ .cells = intern_get(&profile->row_cells, cells),
						 .operand = operand->symbol }) &&
			  vec_push(&tree->operand_rows, (uint32_t)rows->len));
	call->row = *BY_ID(tree->operand_rows, id);
	return NULL;
}

static struct error *sum_relatives(struct call_tree *tree, enum relation relation,
				   const char *symbol, struct relatives *out)
{
	AUTO_FREE bool *matches = NULL;
	struct row whole = { 0 };

	TRY(match_functions(tree->maker->profile, symbol, &matches));
	vec_each(call, &tree->calls) {
		call->row = matches[call->function];
		if (call->row && relation == CALLEES)
			tally_add(&out->at_end, call->self);
		else if (call->row && !call->caller)
			tally_add(&out->at_end, call->total);
	}
	TRY(count_once(tree, &whole, 1));
	out->total = whole.with_callees;

	map_deinit(&tree->rows);
	vec_each(call, &tree->calls) {
		const struct call *caller = &tree->calls.data[call->caller];
		const struct call *subject = relation == CALLERS ? call : caller;

		call->row = 0;
		if (call->caller && matches[subject->function])
			TRY(relation == CALLERS ? find_callers_row(tree, &out->rows, call)
						: find_row(tree, &out->rows, call->function, call));
	}
	TRY(count_once(tree, out->rows.data, out->rows.len));
	vec_each(row, &out->rows)
		row->tally = row->with_callees;
	return NULL;
}

struct error *sum_calls(struct row_maker *maker)
{
	const struct report_request *request = maker->profile->request;

	for (enum relation relation = 0; relation < RELATION_COUNT; relation++)
		if (request->relatives_of[relation])
			TRY(warn_of_namesakes(maker->profile, request->relatives_of[relation]));
	vec_each(id, &maker->profile->table_order) {
		CLEANUP(tree_deinit) struct call_tree tree = { .maker = maker };
		struct table *table = BY_ID(maker->profile->tables, *id);

		TRY(grow(&tree, *id));
		if (request->children)
			TRY(sum_children(&tree, &table->rows));
		for (enum relation relation = 0; relation < RELATION_COUNT; relation++)
			if (request->relatives_of[relation])
				TRY(sum_relatives(&tree, relation, request->relatives_of[relation],
						  &table->relatives[relation]));
	}
	return NULL;
}
