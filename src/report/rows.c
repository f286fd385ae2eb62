#include "rows.h"

#include <string.h>

#include "labels.h"

const struct sort_key_info sort_keys[SORT_KEY_COUNT] = {
	[SORT_HOST] = { "host", "Host", false },    [SORT_DOMAIN] = { "domain", "Domain", false },
	[SORT_LAYER] = { "layer", "Layer", false }, [SORT_COMM] = { "comm", "Command", false },
	[SORT_PID] = { "pid", "PID", true },	    [SORT_TID] = { "tid", "TID", true },
	[SORT_CPU] = { "cpu", "CPU", true },	    [SORT_VCPU] = { "vcpu", "vCPU", true },
	[SORT_IMAGE] = { "image", "Image", false }, [SORT_SYMBOL] = { "symbol", "Function", false },
};

static struct error *add_key(struct sort_order *order, const char *name)
{
	AUTO_BUFFER struct buffer choices = { 0 };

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

static void fill_cells(const struct profile *profile, const struct entry *entry, struct cell *cells)
{
	const struct context *context = profile_context(profile, entry->context);
	const struct account *account = BY_ID(profile->accounts, context->account);
	const struct function *function = entry_function(profile, entry);
	const struct cell all[SORT_KEY_COUNT] = {
		[SORT_HOST] = { account->host, 0 },
		[SORT_DOMAIN] = { *BY_ID(profile->domain_labels, account->domain),
				  account->domain },
		[SORT_LAYER] = { layer_name(function->layer), function->layer },
		[SORT_COMM] = { context->comm, 0 },
		[SORT_PID] = { NULL, context->pid },
		[SORT_TID] = { NULL, context->tid },
		[SORT_CPU] = { NULL, context->cpu },
		[SORT_VCPU] = { NULL, context->vcpu },
		[SORT_IMAGE] = { *BY_ID(profile->image_labels, function->image), 0 },
		[SORT_SYMBOL] = { function->symbol, 0 },
	};

	for (size_t i = 0; i < profile->sort.len; i++)
		cells[i] = all[profile->sort.keys[i]];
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
	int order = COMPARE(b->tally.weight, a->tally.weight);

	if (!order)
		order = COMPARE(b->tally.samples, a->tally.samples);
	for (size_t i = 0; !order && i < profile->sort.len; i++)
		order = compare_cells(profile, profile->sort.keys[i], a->cells[i], b->cells[i]);
	return order;
}

struct error *build_rows(struct profile *profile)
{
	CLEANUP(map_deinit) struct map rows = { 0 }; /* by table and cells */

	vec_each(entry, &profile->entries) {
		uint32_t table_id = profile_context(profile, entry->context)->table;
		struct table *table = BY_ID(profile->tables, table_id);
		struct cell cells[SORT_KEY_COUNT];

		fill_cells(profile, entry, cells);

		uint32_t cells_id =
			intern_add(&profile->row_cells, cells, profile->sort.len * sizeof(*cells));
		uint64_t key = pair_key(table_id, cells_id);
		uint64_t id = map_get(&rows, key);

		TRY_ALLOC(cells_id);
		if (id) {
			tally_add(&BY_ID(table->rows, id)->tally, entry->tally);
			continue;
		}

		struct row row = { intern_get(&profile->row_cells, cells_id), entry->tally };

		TRY_ALLOC(vec_push(&table->rows, row) && map_put(&rows, key, table->rows.len));
	}
	vec_each(table, &profile->tables)
		if (table->rows.len)
			qsort_r(table->rows.data, table->rows.len, sizeof(*table->rows.data),
				compare_rows, profile);
	return NULL;
}
