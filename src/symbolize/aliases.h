/* Names an address that has several symbols: aliases of one function, or folded functions. */
#pragma once

#include "symtab.h"

/*
 * One entry for all of these, which have one start. Aliases get their best name, and folded
 * functions a list of names, which is added to names, as are the aliases that it leaves out. If
 * memory runs out, there is no name.
 */
struct symtab_entry aliases_merge(struct buffer *names, const struct symtab_entry *entries,
				  size_t count);
