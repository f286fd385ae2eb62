/* The table of an image's functions, from all the files that name any. */
#pragma once

#include "elf/elf_file.h"

/*
 * Fills and finishes a table with every function that an open file and its debug file name, by
 * .symtab, .dynsym, MiniDebugInfo, Go's table and the PLT. Either file may be NULL or closed.
 * Addresses are those of link time, or for a module offsets as in PLACED_IN_MODULE. *complete is
 * false if only exported functions and Go's are known.
 */
MUST_CHECK struct error *symbols_build(const struct elf_file *file, const struct elf_file *debug,
				       struct symtab *table, bool *complete);
