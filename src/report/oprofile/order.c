/* Which of a sheet's items are shown, in what order, and under what names. */
#include "sheet.h"

#include <math.h>
#include <string.h>

const char *binary_label(const struct sheet *sheet, uint32_t binary)
{
	const struct binary *found = sheet_binary(sheet, binary);

	return sheet->options->long_names && *found->path ? found->path : found->name;
}

const char *symbol_label(const struct sheet *sheet, const struct symbol *symbol)
{
	return (sheet->options->mangled ? symbol->mangled : symbol->label) ?: NO_SYMBOLS;
}

uint64_t item_address(const struct sheet *sheet, uint32_t item)
{
	const struct item_key *key = &sheet_item(sheet, item)->key;
	const struct symbol *symbol = item_symbol(sheet, item);

	return symbol->mangled || key->kind == ITEM_ADDRESS ? symbol->address + key->number : 0;
}

static bool has_samples(const struct sheet *sheet, uint32_t item, size_t side)
{
	vec_each(column, &sheet->columns)
		if (side_tally(sheet, item, column, side).samples)
			return true;
	return false;
}

double item_change(const struct sheet *sheet, uint32_t item, const struct column *column)
{
	const double before = percent_of(side_tally(sheet, item, column, BEFORE).weight,
					 side_tally(sheet, ROOT_ITEM, column, BEFORE).weight);
	const double after = item_percent(sheet, item, ROOT_ITEM, column);

	if (!has_samples(sheet, item, AFTER))
		return -INFINITY;
	if (before == 0)
		return after == 0 ? 0 : INFINITY;
	return 100 * (after - before) / before;
}

bool item_is_shown(const struct sheet *sheet, uint32_t item, uint32_t whole)
{
	if (sheet_item(sheet, item)->key.kind == ITEM_SYMBOL &&
	    !symbol_is_wanted(sheet->options, item_symbol(sheet, item)))
		return false;
	vec_each(column, &sheet->columns)
		if ((sheet->side_count > 1 ? fabs(item_change(sheet, item, column))
					   : item_percent(sheet, item, whole, column)) >=
		    sheet->options->threshold)
			return true;
	return false;
}

static int compare_by(const struct sheet *sheet, enum op_order order, uint32_t left, uint32_t right)
{
	const struct item *a = sheet_item(sheet, left), *b = sheet_item(sheet, right);

	if (order == ORDER_SAMPLE)
		return COMPARE(b->first_weight, a->first_weight) ?: COMPARE(b->weight, a->weight);
	if (order == ORDER_DEBUG)
		return strcmp(a->place.file ?: "", b->place.file ?: "")
			       ?: COMPARE(a->place.line, b->place.line);
	if (order == ORDER_APP_NAME || (order == ORDER_IMAGE && a->key.kind == ITEM_APP))
		return a->key.app ? strcmp(binary_label(sheet, a->key.app),
					   binary_label(sheet, b->key.app))
				  : 0;
	if (order == ORDER_IMAGE && a->key.kind == ITEM_IMAGE)
		return strcmp(binary_label(sheet, (uint32_t)a->key.number),
			      binary_label(sheet, (uint32_t)b->key.number));
	if (!a->key.symbol)
		return 0;

	const struct symbol *x = item_symbol(sheet, left), *y = item_symbol(sheet, right);

	if (order == ORDER_IMAGE)
		return strcmp(binary_label(sheet, x->image), binary_label(sheet, y->image));
	if (order == ORDER_SYMBOL)
		return strcmp(symbol_label(sheet, x), symbol_label(sheet, y));
	return COMPARE(item_address(sheet, left), item_address(sheet, right));
}

static int compare_items(const void *left, const void *right, void *opaque)
{
	const struct sheet *sheet = opaque;
	const struct op_options *options = sheet->options;
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct item_key *x = &sheet_item(sheet, a)->key, *y = &sheet_item(sheet, b)->key;
	const bool is_call = x->kind == ITEM_CALL || x->kind == ITEM_SELF;
	int order = 0;

	if (x->kind != y->kind && !is_call)
		return COMPARE(x->kind, y->kind);
	if (x->kind == ITEM_ADDRESS || x->kind == ITEM_LINE)
		return COMPARE(x->number, y->number);
	for (size_t i = 0; i < options->order_len && !order && !is_call; i++)
		order = compare_by(sheet, options->order[i], a, b);
	for (enum op_order next = 0; next < ORDER_COUNT && !order; next++)
		order = compare_by(sheet, next, a, b);

	/* The heaviest caller and the heaviest callee both stand next to the function. */
	if (is_call ? sheet_item(sheet, x->parent)->key.kind == ITEM_CALLERS : options->reversed)
		order = -order;
	return order ?: COMPARE(a, b);
}

static int compare_columns(const void *left, const void *right)
{
	const struct column *a = left, *b = right;

	return COMPARE(a->rank, b->rank)		    ?:
	       COMPARE(a->key.cpu, b->key.cpu)	    ?:
	       COMPARE(a->key.tgid, b->key.tgid) ?:
	       COMPARE(a->key.tid, b->key.tid) ?: COMPARE(a->id, b->id);
}

/* A thread's id says which process it is of. */
static unsigned int find_axes(const struct sheet *sheet)
{
	const struct column_key *first = &sheet->columns.data[0].key;
	unsigned int axes = 0;

	vec_each(column, &sheet->columns) {
		axes |= column->key.event != first->event ? AXIS_EVENT : 0;
		axes |= column->key.cpu != first->cpu ? AXIS_CPU : 0;
		axes |= column->key.tgid != first->tgid ? AXIS_TGID : 0;
		axes |= column->key.tid != first->tid ? AXIS_TID : 0;
	}
	return axes & AXIS_TID ? axes & ~(unsigned int)AXIS_TGID : axes ?: AXIS_EVENT;
}

void sheet_sort(struct sheet *sheet)
{
	vec_sort(&sheet->columns, compare_columns);
	sheet->axes = find_axes(sheet);
	map_each(entry, &sheet->cell_ids) {
		struct item *item = BY_ID(sheet->items, entry->key >> 32);
		const uint32_t place = (uint32_t)entry->key;
		const uint64_t weight = BY_ID(sheet->cells, entry->value)->weight;

		if (place % SIDE_COUNT != sheet->side_count - 1)
			continue;
		item->weight = saturating_add(item->weight, weight);
		if (place / SIDE_COUNT == sheet->columns.data[0].id)
			item->first_weight = weight;
	}
	vec_each(item, &sheet->items)
		if (item->children.len)
			qsort_r(item->children.data, item->children.len, sizeof(uint32_t),
				compare_items, sheet);
}
