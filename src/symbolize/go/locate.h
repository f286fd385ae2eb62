/* Finds Go's table in a program, with or without its section headers. */
#pragma once

#include "table.h"

/* The table reads through the file's reader. False leaves it as it was. */
bool go_table_locate(struct go_table *table, const struct sparse_elf *elf);

/* From an open file, into memory. False, with no table, for a program that is not Go's. */
bool go_table_load(struct go_table *table, const struct elf_file *file);

/* The address of the runtime's moduledata, which describes that table; or 0. */
uint64_t go_find_module(const struct sparse_elf *elf, const struct go_table *table);

/* The pointer that is that many words into it, or 0. */
uint64_t go_module_pointer(const struct sparse_elf *elf, uint64_t module, uint32_t word);
