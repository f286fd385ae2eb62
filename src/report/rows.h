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
