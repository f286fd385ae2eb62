/* The symbols that Linux exports to modules, which has some variables that kallsyms may lack. */
#pragma once

#include "kernel_copy.h"

/* Adds those that lie outside the code. A kernel without modules has none. */
MUST_CHECK struct error *exports_add(struct kallsyms *symbols, const struct kernel_copy *copy,
				     struct text_ranges text);
