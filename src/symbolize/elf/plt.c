/*
 * Linkers lay stubs out in many ways, but each stub jumps through a slot of the GOT, and a
 * relocation says which function that slot is for.
 */
#include "plt.h"

#include <xprof/base/map.h>

#define NAME_MAX_BYTES 4096

static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt" };

struct stub {
	uint64_t start, end;
	const char *name;
};

struct stubs {
	const struct elf_file *file;
	const struct arch_code *isa;
	uint64_t got; /* its address, which some stubs find in a register */
	VEC(struct stub) all;
	struct map by_slot; /* an index into all, plus one */
	struct arena names;
};

static void stubs_deinit(struct stubs *stubs)
{
	vec_deinit(&stubs->all);
	map_deinit(&stubs->by_slot);
	arena_deinit(&stubs->names);
}

static struct error *find_stubs(struct stubs *stubs, const char *section)
{
	GElf_Shdr header;
	const Elf_Data *data =
		elf_file_section_data(stubs->file, elf_file_section(stubs->file, section, &header));
	const struct arch_code *isa = stubs->isa;
	size_t first = stubs->all.len;

	for (size_t at = 0; data && at < data->d_size;) {
		struct cursor code = cursor_over((char *)data->d_buf + at, data->d_size - at);
		uint64_t start = header.sh_addr + at;
		uint64_t slot = isa->decode_stub(&code, start, stubs->got);

		if (!slot) {
			at += isa->stub_alignment;
			continue;
		}
		if (stubs->all.len > first)
			stubs->all.data[stubs->all.len - 1].end =
				MIN(stubs->all.data[stubs->all.len - 1].end, start);

		struct stub stub = { start, start + MIN(isa->stub_max_bytes, data->d_size - at),
				     NULL };

		TRY_ALLOC(vec_push(&stubs->all, stub) &&
			  map_put(&stubs->by_slot, slot, stubs->all.len));
		at = (data->d_size - code.left + isa->stub_alignment - 1) &
		     -(size_t)isa->stub_alignment;
	}
	return NULL;
}

static bool read_relocation(const struct stubs *stubs, Elf_Data *data, int index, GElf_Rela *out)
{
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, out);
	if (!gelf_getrel(data, index, &plain))
		return false;

	uint32_t addend = 0;

	if (GELF_R_TYPE(plain.r_info) == stubs->isa->irelative)
		elf_file_read(stubs->file, plain.r_offset, &addend, sizeof(addend));
	*out = (GElf_Rela){ plain.r_offset, plain.r_info, addend };
	return true;
}

static struct error *name_stubs(struct stubs *stubs, Elf_Scn *section, const GElf_Shdr *header,
				const struct symtab *table)
{
	const struct elf_file *file = stubs->file;
	Elf_Data *relocations = elf_file_section_data(file, section);
	Elf_Scn *linked = elf_getscn(file->elf, header->sh_link);
	Elf_Data *symbols = elf_file_section_data(file, linked);
	const Elf_Data *strings = NULL;
	GElf_Shdr symbols_header;
	GElf_Rela entry;

	if (symbols && gelf_getshdr(linked, &symbols_header))
		strings =
			elf_file_section_data(file, elf_getscn(file->elf, symbols_header.sh_link));
	for (int i = 0;
	     relocations && i < INT32_MAX && read_relocation(stubs, relocations, i, &entry); i++) {
		uint64_t index = map_get(&stubs->by_slot, entry.r_offset);
		struct symbol_def chooser;
		const char *name = "";
		GElf_Sym symbol;

		if (!index)
			continue;
		/* An indirect function's slot holds the address of the code that chooses it. */
		if (GELF_R_TYPE(entry.r_info) != stubs->isa->irelative) {
			if (gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
				name = elf_file_string(strings, symbol.st_name);
		} else if (symtab_find(table, (uint64_t)entry.r_addend, &chooser) &&
			   chooser.start == (uint64_t)entry.r_addend) {
			name = chooser.name;
		}
		if (*name && !stubs->all.data[index - 1].name)
			TRY_ALLOC(stubs->all.data[index - 1].name = arena_copy(
					  &stubs->names, name, strnlen(name, NAME_MAX_BYTES)));
	}
	return NULL;
}

struct error *plt_add_stubs(const struct elf_file *file, struct symtab *table)
{
	CLEANUP(stubs_deinit)
	struct stubs stubs = { .file = file, .isa = &elf_file_arch(file)->code };
	AUTO_BUFFER struct buffer name = { 0 };
	GElf_Shdr header;

	if (file->is_relocatable || !stubs.isa->decode_stub)
		return NULL;
	if (elf_file_section(file, ".got.plt", &header) || elf_file_section(file, ".got", &header))
		stubs.got = header.sh_addr;
	for (size_t i = 0; i < ARRAY_LEN(stub_sections); i++)
		TRY(find_stubs(&stubs, stub_sections[i]));
	for (Elf_Scn *at = NULL;
	     stubs.all.len && (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);)
		if ((header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
		    (header.sh_flags & SHF_ALLOC))
			TRY(name_stubs(&stubs, at, &header, table));

	vec_each(stub, &stubs.all) {
		struct symtab_entry entry = { .start = stub->start,
					      .end = stub->end,
					      .binding = BINDING_GLOBAL,
					      .sized = true };

		if (!stub->name)
			continue;
		name.len = 0;
		buffer_printf(&name, "%s@plt", stub->name);
		TRY_ALLOC(!name.failed);
		TRY(symtab_add(table, entry, (const char *)name.data, name.len));
	}
	return NULL;
}
