/* Symbols for the stubs of a procedure linkage table. */
#pragma once

#include "elf_file.h"

/* Adds NAME@plt for each stub. The table must be finished, and must be finished again. */
MUST_CHECK struct error *plt_add_stubs(const struct elf_file *file, struct symtab *table);
