/*
 * The shape that all of OProfile's layouts give a profile's entries: a tree of rows, with a column
 * for each event, CPU or task. A format says which rows an entry counts for. Ids count from 1.
 */
#pragma once

#include <xprof/report/oprofile.h>

#include "applications.h"

#define NO_SYMBOLS "(no symbols)"

/* A function in whichever domain or recording, or all of an image that has no name. */
struct crosstab_symbol {
	const struct function *function; /* one of those that it stands for */
	const struct function_site *site;
	uint32_t image; /* a binary */
	const char *build;
	const char *label; /* NULL if it has no name */
};

/* Interned. */
struct column_key {
	const char *event;
	uint32_t cpu, tgid, tid; /* NO_NUMBER where they are merged */
	uint32_t unused;
};

struct crosstab_column {
	struct column_key key;
	uint32_t id;
	uint32_t rank; /* of its event */
	bool is_timer;
	uint64_t period; /* that all its samples have; or 0 */
};

enum axis {
	AXIS_EVENT = 1 << 0,
	AXIS_CPU = 1 << 1,
	AXIS_TGID = 1 << 2,
	AXIS_TID = 1 << 3,
};

enum row_kind {
	ROW_ROOT,
	ROW_APP,     /* under the root */
	ROW_IMAGE,   /* under an application */
	ROW_SYMBOL,  /* under the root */
	ROW_ADDRESS, /* under a symbol */
	ROW_CALLERS, /* under a symbol, as is the next; neither is among its children */
	ROW_CALLEES,
	ROW_CALL, /* under one of those two, as is the next */
	ROW_SELF,
	ROW_FILE, /* under the root */
	ROW_LINE, /* under a file */
};

/* Interned. */
struct row_key {
	uint32_t kind, parent;
	uint32_t app, symbol;
	uint64_t number; /* an image, an offset, a file's name or a line */
};

struct crosstab_row {
	struct row_key key;
	struct source_line place;
	u32_vec children;	       /* in the order in which they are shown */
	uint64_t first_weight, weight; /* in the first column, and in all */
	const struct entry *last_entry;
	struct buffer text; /* for opannotate, a file's source or a function's listing */
};

#define ROOT_ROW 1

struct crosstab {
	struct profile *profile; /* it keeps the strings of its baseline too */
	const struct op_options *options;

	struct intern binaries, symbol_keys, column_keys, row_keys;
	VEC(struct crosstab_symbol) symbols;
	u32_vec symbol_ids[2];		     /* by function; the second is the baseline's */
	VEC(struct crosstab_column) columns; /* by id while summing, and then in order */
	unsigned int axes;		     /* what they differ in */
	VEC(struct crosstab_row) rows;
	struct map cell_ids; /* by cell_key */
	VEC(struct tally) cells;

	const struct machine_def *machine; /* the latest with samples */
	bool has_guests;
	u32_vec files; /* the rows of the source files that are shown */
};

/* One entry on its way into the rows. */
struct posting {
	struct crosstab *crosstab;
	const struct profile *profile; /* the crosstab's, or its baseline */
	const struct entry *entry;
	uint32_t function, symbol, app, column;
	uint32_t separate;
};

/*
 * Sets profile->crosstab from the chosen entries, and keeps only the warnings that bear on it. It
 * is an error if there are none.
 */
MUST_CHECK struct error *crosstab_build(struct profile *profile,
					struct error *(*post)(const struct posting *posting));
void crosstab_destroy(struct crosstab *crosstab);

/* Builds it with a row for each symbol of each application, and their addresses or calls. */
MUST_CHECK struct error *crosstab_of_symbols(struct profile *profile);

/* Finds or adds a row. */
MUST_CHECK struct error *add_row(struct crosstab *crosstab, struct row_key key,
				 struct source_line place, uint32_t *id);
MUST_CHECK struct error *add_to_row(const struct posting *posting, uint32_t row);

/* Both at once. */
MUST_CHECK struct error *post_row(const struct posting *posting, struct row_key key,
				  struct source_line place, uint32_t *id);

/* To the row of its address, under that of its symbol. */
MUST_CHECK struct error *post_address(const struct posting *posting, uint32_t parent);

/* The binary's strings are that profile's; with NULL, anyone's. */
MUST_CHECK struct error *add_binary(struct crosstab *crosstab, const struct profile *profile,
				    struct binary binary, uint32_t *id);

/* Adds the symbols and binaries of all entries, chosen or not, and labels the symbols. */
MUST_CHECK struct error *add_symbols(struct crosstab *crosstab);

/* For a function of the same inputs, read again, that starts at that offset. 0 if there is none. */
MUST_CHECK struct error *find_symbol(struct crosstab *crosstab, const struct profile *profile,
				     const struct function *function, uint64_t start, uint32_t *id);

bool symbol_is_wanted(const struct op_options *options, const struct crosstab_symbol *symbol);

/* Why a profile has no samples to show. */
RETURNS_ERROR struct error *explain_emptiness(const struct profile *profile);

/* Adds the warnings; found has the profile's own. Refuses a difference of unlike events. */
MUST_CHECK struct error *crosstab_check(struct crosstab *crosstab, const warning_vec *found);

/* Sorts the columns and each row's children. */
void crosstab_sort(struct crosstab *crosstab);

static inline uint32_t symbol_id(const struct posting *posting, uint32_t function)
{
	const struct crosstab *crosstab = posting->crosstab;

	return *BY_ID(crosstab->symbol_ids[posting->profile != crosstab->profile], function);
}

static inline const struct binary *crosstab_binary(const struct crosstab *crosstab, uint32_t id)
{
	return intern_get(&crosstab->binaries, id);
}

static inline const struct crosstab_row *crosstab_row(const struct crosstab *crosstab, uint32_t id)
{
	return BY_ID(crosstab->rows, id);
}

static inline const struct crosstab_symbol *row_symbol(const struct crosstab *crosstab,
						       uint32_t row)
{
	return BY_ID(crosstab->symbols, crosstab_row(crosstab, row)->key.symbol);
}

/* 0 if there is none. */
static inline uint32_t find_row(const struct crosstab *crosstab, struct row_key key)
{
	return intern_find(&crosstab->row_keys, &key, sizeof(key));
}

/* A symbol's callers or callees. */
static inline uint32_t find_group(const struct crosstab *crosstab, uint32_t row, enum row_kind kind)
{
	return find_row(crosstab, (struct row_key){ .kind = kind, .parent = row });
}

static inline uint64_t cell_key(uint32_t row, uint32_t column, bool of_baseline)
{
	return pair_key(row, column * 2 + of_baseline);
}

static inline struct tally cell_tally(const struct crosstab *crosstab, uint64_t key)
{
	const uint64_t id = map_get(&crosstab->cell_ids, key);

	return id ? *BY_ID(crosstab->cells, id) : (struct tally){ 0 };
}

/* Row 0 has none. */
static inline struct tally row_tally(const struct crosstab *crosstab, uint32_t row,
				     const struct crosstab_column *column)
{
	return cell_tally(crosstab, cell_key(row, column->id, false));
}

static inline struct tally baseline_tally(const struct crosstab *crosstab, uint32_t row,
					  const struct crosstab_column *column)
{
	return cell_tally(crosstab, cell_key(row, column->id, true));
}

static inline double row_percent(const struct crosstab *crosstab, uint32_t row, uint32_t whole,
				 const struct crosstab_column *column)
{
	return percent_of(row_tally(crosstab, row, column).weight,
			  row_tally(crosstab, whole, column).weight);
}

/* How much a row's share has changed, as a percentage of what it was; infinite if new or gone. */
double row_change(const struct crosstab *crosstab, uint32_t row,
		  const struct crosstab_column *column);

/* Whether its share of the whole, or its change, reaches the threshold in some column. */
bool row_is_shown(const struct crosstab *crosstab, uint32_t row, uint32_t whole);

const char *binary_label(const struct crosstab *crosstab, uint32_t binary);
const char *symbol_label(const struct crosstab *crosstab, const struct crosstab_symbol *symbol);
uint64_t row_address(const struct crosstab *crosstab, uint32_t row);
