/* The sort keys, and the rows that they make of a profile's entries. */
#pragma once

#include "profile.h"

struct sort_key_info {
	const char *name;
	const char *heading;
	bool is_number; /* NO_NUMBER is unknown; otherwise the cell has text, or NULL for unknown */
};

extern const struct sort_key_info sort_keys[SORT_KEY_COUNT];

MUST_CHECK struct error *build_rows(struct profile *profile);

struct first_row {
	uint32_t list, id;
};

/* Most cells have a row in one list only, which is then found without a search. */
struct row_maker {
	struct profile *profile;
	struct intern lists;	      /* pointers to lists of rows */
	VEC(struct first_row) firsts; /* by the id of the cells */
	struct map others;	      /* ids, by list and cells */
};

/* An id that is the same for equal cells. With function 0, only the context's cells count. */
MUST_CHECK struct error *row_maker_cells(struct row_maker *maker, uint32_t context,
					 uint32_t function, uint32_t *id);

/* The id of the row in rows for a function in a context, which is added if it is new. */
MUST_CHECK struct error *row_maker_find(struct row_maker *maker, row_vec *rows, uint32_t context,
					uint32_t function, uint32_t *id);
