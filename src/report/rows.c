/* Groups a profile's entries into rows by the sort keys, and sorts the rows. */
#include "rows.h"

#include <string.h>

#include <xprof/stream/waits.h>

#include "calls.h"
#include "labels.h"

const struct sort_key_info sort_keys[SORT_KEY_COUNT] = {
	[SORT_HOST] = { "host", "Host", false },
	[SORT_DOMAIN] = { "domain", "Domain", false },
	[SORT_LAYER] = { "layer", "Layer", false },
	[SORT_COMM] = { "comm", "Command", false },
	[SORT_PID] = { "pid", "PID", true },
	[SORT_TID] = { "tid", "TID", true },
	[SORT_CPU] = { "cpu", "CPU", true },
	[SORT_VCPU] = { "vcpu", "vCPU", true },
	[SORT_SERVES] = { "serves", "Serves", false },
	[SORT_WAIT] = { "wait", "Wait", false },
	[SORT_IMAGE] = { "image", "Image", false },
	[SORT_SYMBOL] = { "symbol", "Function", false },
	[SORT_SRCLINE] = { "srcline", "Line", false },
};

static struct error *add_key(struct sort_order *order, const char *name)
{
	AUTO_BUFFER struct buffer choices = { 0 };

	/* perf's names. Rows are always in the order of their overhead. */
	if (strcmp(name, "overhead") == 0)
		return NULL;
	if (strcmp(name, "dso") == 0 || strcmp(name, "sym") == 0)
		name = sort_keys[*name == 'd' ? SORT_IMAGE : SORT_SYMBOL].name;
	for (enum sort_key key = 0; key < SORT_KEY_COUNT; key++) {
		buffer_printf(&choices, "%s%s", key ? ", " : "", sort_keys[key].name);
		if (strcmp(name, sort_keys[key].name) != 0)
			continue;
		for (size_t i = 0; i < order->len; i++)
			if (order->keys[i] == key)
				return NULL;
		order->keys[order->len++] = key;
		return NULL;
	}
	return error_new("unknown key '%s'; choose from %s", name, buffer_string(&choices));
}

struct error *sort_order_add(struct sort_order *order, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec names = { 0 };

	TRY(parse_list(list, &names));
	vec_each(name, &names)
		TRY(add_key(order, *name));
	return NULL;
}

static struct cell folded_cell(enum sort_key key, struct cell cell)
{
	static const char own[] = OWN_COST_NAME;

	if (key == SORT_HOST || key == SORT_DOMAIN)
		return cell;
	if (key == SORT_COMM || key == SORT_IMAGE || key == SORT_SYMBOL || key == SORT_SRCLINE)
		return (struct cell){ own, 0 };
	return (struct cell){ NULL, NO_NUMBER };
}

struct error *row_maker_cells(struct row_maker *maker, uint32_t context_id, uint32_t function_id,
			      uint32_t *id)
{
	struct profile *profile = maker->profile;
	const struct context *context = profile_context(profile, context_id);
	const struct account *account = BY_ID(profile->accounts, context->account);
	static const char unsampled[] = UNSAMPLED_NAME;
	struct cell cells[SORT_KEY_COUNT];
	struct cell all[SORT_KEY_COUNT] = {
		[SORT_HOST] = { account->host, 0 },
		[SORT_DOMAIN] = { *BY_ID(profile->domain_labels, account->domain),
				  account->domain },
		[SORT_COMM] = { context->is_unsampled ? unsampled : context->comm, 0 },
		[SORT_PID] = { NULL, context->pid },
		[SORT_TID] = { NULL, context->tid },
		[SORT_CPU] = { NULL,
			       context->cpu | (context->has_physical_cpu ? PHYSICAL_CPU_MARK : 0) },
		[SORT_VCPU] = { NULL, context->vcpu },
		[SORT_WAIT] = { wait_name(context->wait), 0 },
		[SORT_SERVES] = { NULL, NO_NUMBER },
	};

	if (context->service)
		all[SORT_SERVES] = (struct cell){ *BY_ID(profile->service_labels, context->service),
						  context->service };
	if (function_id) {
		const struct function *function = profile_function(profile, function_id);

		all[SORT_LAYER] = (struct cell){ layer_name(function->layer), function->layer };
		all[SORT_IMAGE].text = *BY_ID(profile->image_labels, function->image);
		all[SORT_SYMBOL].text = function_label(profile, function);
		all[SORT_SRCLINE].text = *BY_ID(profile->line_labels, function_id);
	}
	for (size_t i = 0; i < profile->sort.len; i++)
		cells[i] = all[profile->sort.keys[i]];
	for (size_t i = 0; context->is_own && profile->folds_own && i < profile->sort.len; i++)
		cells[i] = folded_cell(profile->sort.keys[i], cells[i]);
	*id = intern_add(&profile->row_cells, cells, profile->sort.len * sizeof(*cells));
	TRY_ALLOC(*id);
	return NULL;
}

struct error *row_maker_find(struct row_maker *maker, row_vec *rows, uint32_t context,
			     uint32_t function, uint32_t *id)
{
	uint32_t cells;

	TRY(row_maker_cells(maker, context, function, &cells));
	TRY_ALLOC(vec_resize(&maker->firsts, maker->profile->row_cells.keys.len));

	struct first_row *first = BY_ID(maker->firsts, cells);
	const uint32_t list = intern_add(&maker->lists, &rows, sizeof(row_vec *));

	TRY_ALLOC(list);
	*id = first->list == list ? first->id
				  : (uint32_t)map_get(&maker->others, pair_key(list, cells));
	if (*id)
		return NULL;
	TRY_ALLOC(vec_push(rows,
			   (struct row){ .cells = intern_get(&maker->profile->row_cells, cells) }));
	*id = (uint32_t)rows->len;
	if (first->list)
		TRY_ALLOC(map_put(&maker->others, pair_key(list, cells), *id));
	else
		*first = (struct first_row){ list, *id };
	return NULL;
}

static void row_maker_deinit(struct row_maker *maker)
{
	intern_deinit(&maker->lists);
	vec_deinit(&maker->firsts);
	map_deinit(&maker->others);
}

static int compare_cells(const struct profile *profile, enum sort_key key, struct cell a,
			 struct cell b)
{
	if (key == SORT_DOMAIN)
		return compare_domains(profile, (uint32_t)a.number, (uint32_t)b.number);
	if (a.number != b.number)
		return COMPARE(a.number, b.number);
	return a.text && b.text ? strcmp(a.text, b.text) : COMPARE(!a.text, !b.text);
}

static int compare_rows(const void *left, const void *right, void *opaque)
{
	const struct profile *profile = opaque;
	const struct row *a = left, *b = right;
	int order = COMPARE(b->with_callees.weight, a->with_callees.weight);

	if (!order)
		order = COMPARE(b->tally.weight, a->tally.weight);
	if (!order)
		order = COMPARE(b->tally.samples, a->tally.samples);
	for (size_t i = 0; !order && i < profile->sort.len; i++)
		order = compare_cells(profile, profile->sort.keys[i], a->cells[i], b->cells[i]);
	return order ?: strcmp(a->operand ?: "", b->operand ?: "");
}

static void sort_rows(struct profile *profile, row_vec *rows)
{
	if (rows->len)
		qsort_r(rows->data, rows->len, sizeof(*rows->data), compare_rows, profile);
}

struct error *build_rows(struct profile *profile)
{
	CLEANUP(row_maker_deinit) struct row_maker maker = { .profile = profile };

	vec_each(entry, &profile->entries) {
		uint32_t table = profile_context(profile, entry->context)->table;
		row_vec *rows = &BY_ID(profile->tables, table)->rows;
		uint32_t id;

		TRY(row_maker_find(&maker, rows, entry->context,
				   BY_ID(profile->nodes, entry->node)->function, &id));
		tally_add(&BY_ID(*rows, id)->tally, entry->tally);
	}
	if (request_sums_calls(profile->request))
		TRY(sum_calls(&maker));
	vec_each(table, &profile->tables) {
		sort_rows(profile, &table->rows);
		for (size_t i = 0; i < RELATION_COUNT; i++)
			sort_rows(profile, &table->relatives[i].rows);
	}
	return NULL;
}
