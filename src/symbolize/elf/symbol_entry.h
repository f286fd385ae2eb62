/* From an ELF symbol to an entry of a table of functions, however the symbol was read. */
#pragma once

#include <gelf.h>
#include <string.h>

#include "symtab.h"

#define VERSION_HIDDEN 0x8000

static inline uint8_t symbol_binding(const GElf_Sym *symbol)
{
	if (GELF_ST_BIND(symbol->st_info) == STB_WEAK)
		return BINDING_WEAK;
	return GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? BINDING_LOCAL : BINDING_GLOBAL;
}

/* version is that of a dynamic symbol, or 0. In .symtab, the default version follows two @. */
static inline struct symtab_entry symbol_entry(const GElf_Sym *symbol, const char *name,
					       GElf_Versym version, bool linker_may_fold)
{
	const int type = GELF_ST_TYPE(symbol->st_info);
	const char *at = strchr(name, '@');

	return (struct symtab_entry){
		.start = symbol->st_value,
		.end = saturating_add(symbol->st_value, symbol->st_size),
		.binding = symbol_binding(symbol),
		.sized = symbol->st_size,
		.is_obsolete = (version & VERSION_HIDDEN) || (at && at[1] != '@'),
		.is_indirect = type == STT_GNU_IFUNC,
		.linker_may_fold = linker_may_fold && type == STT_FUNC && symbol->st_size,
	};
}

/* Of a name that is not empty, without the version that follows an @. */
static inline size_t symbol_name_length(const char *name)
{
	return 1 + strcspn(name + 1, "@");
}
