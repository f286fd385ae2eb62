/* Which of a crosstab's rows are shown, in what order, and under what names. */
#include "crosstab.h"

#include <math.h>
#include <string.h>

const char *binary_label(const struct crosstab *crosstab, uint32_t binary)
{
	const struct binary *found = crosstab_binary(crosstab, binary);

	return crosstab->options->long_names && *found->path ? found->path : found->name;
}

const char *symbol_label(const struct crosstab *crosstab, const struct crosstab_symbol *symbol)
{
	return (crosstab->options->mangled ? symbol->function->linkage : symbol->label)
		       ?: NO_SYMBOLS;
}

uint64_t row_address(const struct crosstab *crosstab, uint32_t row)
{
	const struct row_key *key = &crosstab_row(crosstab, row)->key;
	const struct crosstab_symbol *symbol = row_symbol(crosstab, row);

	return symbol->function->linkage || key->kind == ROW_ADDRESS
		       ? symbol->site->address + key->number
		       : 0;
}

static bool has_samples(const struct crosstab *crosstab, uint32_t row)
{
	vec_each(column, &crosstab->columns)
		if (row_tally(crosstab, row, column).samples)
			return true;
	return false;
}

double row_change(const struct crosstab *crosstab, uint32_t row,
		  const struct crosstab_column *column)
{
	const double before = percent_of(baseline_tally(crosstab, row, column).weight,
					 baseline_tally(crosstab, ROOT_ROW, column).weight);
	const double after = row_percent(crosstab, row, ROOT_ROW, column);

	if (!has_samples(crosstab, row))
		return -INFINITY;
	if (before == 0)
		return after == 0 ? 0 : INFINITY;
	return 100 * (after - before) / before;
}

bool row_is_shown(const struct crosstab *crosstab, uint32_t row, uint32_t whole)
{
	if (crosstab_row(crosstab, row)->key.kind == ROW_SYMBOL &&
	    !symbol_is_wanted(crosstab->options, row_symbol(crosstab, row)))
		return false;
	vec_each(column, &crosstab->columns)
		if ((crosstab->profile->baseline ? fabs(row_change(crosstab, row, column))
						 : row_percent(crosstab, row, whole, column)) >=
		    crosstab->options->threshold)
			return true;
	return false;
}

static int compare_by(const struct crosstab *crosstab, enum op_order order, uint32_t left,
		      uint32_t right)
{
	const struct crosstab_row *a = crosstab_row(crosstab, left),
				  *b = crosstab_row(crosstab, right);

	if (order == ORDER_SAMPLE)
		return COMPARE(b->first_weight, a->first_weight) ?: COMPARE(b->weight, a->weight);
	if (order == ORDER_DEBUG)
		return strcmp(a->place.file ?: "", b->place.file ?: "")
			       ?: COMPARE(a->place.line, b->place.line);
	if (order == ORDER_APP_NAME || (order == ORDER_IMAGE && a->key.kind == ROW_APP))
		return a->key.app ? strcmp(binary_label(crosstab, a->key.app),
					   binary_label(crosstab, b->key.app))
				  : 0;
	if (order == ORDER_IMAGE && a->key.kind == ROW_IMAGE)
		return strcmp(binary_label(crosstab, (uint32_t)a->key.number),
			      binary_label(crosstab, (uint32_t)b->key.number));
	if (!a->key.symbol)
		return 0;

	const struct crosstab_symbol *x = row_symbol(crosstab, left),
				     *y = row_symbol(crosstab, right);

	if (order == ORDER_IMAGE)
		return strcmp(binary_label(crosstab, x->image), binary_label(crosstab, y->image));
	if (order == ORDER_SYMBOL)
		return strcmp(symbol_label(crosstab, x), symbol_label(crosstab, y));
	return COMPARE(row_address(crosstab, left), row_address(crosstab, right));
}

static int compare_rows(const void *left, const void *right, void *opaque)
{
	const struct crosstab *crosstab = opaque;
	const struct op_options *options = crosstab->options;
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct row_key *x = &crosstab_row(crosstab, a)->key,
			     *y = &crosstab_row(crosstab, b)->key;
	const bool is_call = x->kind == ROW_CALL || x->kind == ROW_SELF;
	int order = 0;

	if (x->kind != y->kind && !is_call)
		return COMPARE(x->kind, y->kind);
	if (x->kind == ROW_ADDRESS || x->kind == ROW_LINE)
		return COMPARE(x->number, y->number);
	for (size_t i = 0; i < options->order_len && !order && !is_call; i++)
		order = compare_by(crosstab, options->order[i], a, b);
	for (enum op_order next = 0; next < ORDER_COUNT && !order; next++)
		order = compare_by(crosstab, next, a, b);

	/* The heaviest caller and the heaviest callee both stand next to the function. */
	if (is_call ? crosstab_row(crosstab, x->parent)->key.kind == ROW_CALLERS
		    : options->reversed)
		order = -order;
	return order ?: COMPARE(a, b);
}

static int compare_columns(const void *left, const void *right)
{
	const struct crosstab_column *a = left, *b = right;

	return COMPARE(a->rank, b->rank)		    ?:
	       COMPARE(a->key.cpu, b->key.cpu)	    ?:
	       COMPARE(a->key.tgid, b->key.tgid) ?:
	       COMPARE(a->key.tid, b->key.tid) ?: COMPARE(a->id, b->id);
}

/* A thread's id says which process it is of. */
static unsigned int find_axes(const struct crosstab *crosstab)
{
	const struct column_key *first = &crosstab->columns.data[0].key;
	unsigned int axes = 0;

	vec_each(column, &crosstab->columns) {
		axes |= column->key.event != first->event ? AXIS_EVENT : 0;
		axes |= column->key.cpu != first->cpu ? AXIS_CPU : 0;
		axes |= column->key.tgid != first->tgid ? AXIS_TGID : 0;
		axes |= column->key.tid != first->tid ? AXIS_TID : 0;
	}
	return axes & AXIS_TID ? axes & ~(unsigned int)AXIS_TGID : axes ?: AXIS_EVENT;
}

void crosstab_sort(struct crosstab *crosstab)
{
	vec_sort(&crosstab->columns, compare_columns);
	crosstab->axes = find_axes(crosstab);
	map_each(entry, &crosstab->cell_ids) {
		struct crosstab_row *row = BY_ID(crosstab->rows, entry->key >> 32);
		const uint32_t column = (uint32_t)entry->key / 2;
		const bool is_of_baseline = entry->key % 2;
		const uint64_t weight = BY_ID(crosstab->cells, entry->value)->weight;

		if (is_of_baseline)
			continue;
		row->weight = saturating_add(row->weight, weight);
		if (column == crosstab->columns.data[0].id)
			row->first_weight = weight;
	}
	vec_each(row, &crosstab->rows)
		if (row->children.len)
			qsort_r(row->children.data, row->children.len, sizeof(uint32_t),
				compare_rows, crosstab);
}
