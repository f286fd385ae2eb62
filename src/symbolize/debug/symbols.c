/* Merges the symbols of a binary, its debug file, its MiniDebugInfo, Go's table and its PLT. */
#include "symbols.h"

#include "elf/plt.h"
#include "go/locate.h"

/* MiniDebugInfo is a compressed ELF file in a section, with the symbols that .dynsym lacks. */
static struct error *add_mini_debug_info(const struct elf_file *file, struct symtab *table,
					 bool *complete)
{
	CLEANUP(elf_file_deinit) struct elf_file inner = { 0 };
	GElf_Shdr header;
	const Elf_Data *packed =
		elf_file_section_data(file, elf_file_section(file, ".gnu_debugdata", &header));

	if (!packed)
		return NULL;

	AUTO_ERROR struct error *damaged =
		elf_file_init_unpacking(&inner, packed->d_buf, packed->d_size);

	return damaged ? NULL : elf_file_symbols(&inner, table, complete);
}

static struct error *add_go_functions(const struct elf_file *file, struct symtab *table)
{
	CLEANUP(go_table_deinit) struct go_table go = { 0 };

	return go_table_load(&go, file) ? go_table_symbols(&go, table) : NULL;
}

struct error *symbols_build(const struct elf_file *file, const struct elf_file *debug,
			    struct symtab *table, bool *complete)
{
	bool own = false;

	*complete = false;
	if (debug && debug->elf)
		TRY(elf_file_symbols(debug, table, complete));
	if (!file || !file->elf) {
		symtab_finish(table, debug && debug->is_relocatable);
		return NULL;
	}
	TRY(elf_file_symbols(file, table, &own));
	*complete |= own;
	if (!*complete)
		TRY(add_mini_debug_info(file, table, complete));
	if (!*complete)
		TRY(add_go_functions(file, table));
	symtab_finish(table, file->is_relocatable);
	TRY(plt_add_stubs(file, table));
	symtab_finish(table, file->is_relocatable);
	return NULL;
}
