/* Applies a kernel module's relocations to its debug sections. */
#include "relocate.h"

#include <string.h>

/* Where code goes that is no part of a loaded module's text. */
#define ELSEWHERE UINT64_C(0x70000000)

static void relocate(const struct arch_code *isa, const u64_vec *places,
		     const struct elf_file *file, Elf_Data *symbols, const GElf_Rela *relocation,
		     Elf_Data *target)
{
	uint64_t type = GELF_R_TYPE(relocation->r_info);
	size_t size = type == isa->absolute_64 ? 8 : type == isa->absolute_32 ? 4 : 0;
	GElf_Shdr section;
	GElf_Sym symbol;

	if (!size || target->d_size < size || relocation->r_offset > target->d_size - size ||
	    !gelf_getsym(symbols, (int)GELF_R_SYM(relocation->r_info), &symbol))
		return;

	uint64_t value = symbol.st_value + (uint64_t)relocation->r_addend;

	if (symbol.st_shndx < MIN(places->len, SHN_LORESERVE) &&
	    places->data[symbol.st_shndx] != UINT64_MAX)
		value += RELOCATED_TEXT + places->data[symbol.st_shndx];
	else if (!gelf_getshdr(elf_getscn(file->elf, symbol.st_shndx), &section) ||
		 (section.sh_flags & SHF_ALLOC))
		value += ELSEWHERE;
	memcpy((uint8_t *)target->d_buf + relocation->r_offset, &value, size);
}

struct error *relocate_debug_sections(const struct elf_file *file)
{
	CLEANUP(u64_vec_deinit) u64_vec places = { 0 };
	const struct arch_code *isa = &elf_file_arch(file)->code;
	GElf_Shdr header, target_header;
	GElf_Rela relocation;

	if (!isa->absolute_64)
		return error_new("xprof cannot relocate the modules of its architecture");
	TRY(elf_file_place_code(file, &places));
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
		Elf_Scn *section = elf_getscn(file->elf, header.sh_info);

		if (header.sh_type != SHT_RELA || !gelf_getshdr(section, &target_header) ||
		    strncmp(elf_file_section_name(file, &target_header), ".debug_", 7) != 0)
			continue;

		Elf_Data *target = elf_file_section_data(file, section);
		Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
		Elf_Data *relocations = elf_file_section_data(file, at);

		for (int i = 0;
		     target && i < INT32_MAX && gelf_getrela(relocations, i, &relocation); i++)
			relocate(isa, &places, file, symbols, &relocation, target);
	}
	return NULL;
}
