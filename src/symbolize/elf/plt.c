/*
 * Linkers lay stubs out in many ways, but each stub jumps through a slot of the GOT, and a
 * relocation says which function that slot is for.
 */
#include "plt.h"

#include <xprof/base/cursor.h>
#include <xprof/base/map.h>

#define STUB_ALIGNMENT 8
#define STUB_MAX_BYTES 16

static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt" };

struct stub {
	uint64_t start, end;
	const char *name;
};

struct stubs {
	const struct elf_file *file;
	uint64_t got; /* what a 32-bit stub finds in %ebx */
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

static bool skip(struct cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);

	return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_take(code, size);
}

/* The slot that the code at address jumps through, or 0. */
static uint64_t decode_stub(const struct stubs *stubs, struct cursor *code, uint64_t address)
{
	const size_t before = code->left;
	const bool wide = stubs->file->machine == EM_X86_64;

	if (!skip(code, "\xf3\x0f\x1e\xfa")) /* endbr64 */
		skip(code, "\xf3\x0f\x1e\xfb");
	if (skip(code, wide ? "\x41\xbb" : "\xb9")) /* mold loads the stub's number first */
		cursor_u32(code);
	skip(code, "\xf2"); /* bnd */

	bool from_got = !wide && skip(code, "\xff\xa3");

	if ((!from_got && !skip(code, "\xff\x25")) || code->left < sizeof(uint32_t))
		return 0;

	uint32_t operand = cursor_u32(code);

	if (wide)
		return address + (before - code->left) + (uint64_t)(int32_t)operand;
	return (uint32_t)(operand + (from_got ? stubs->got : 0));
}

static struct error *find_stubs(struct stubs *stubs, const char *section)
{
	GElf_Shdr header;
	const Elf_Data *data =
		elf_file_section_data(stubs->file, elf_file_section(stubs->file, section, &header));
	size_t first = stubs->all.len;

	for (size_t at = 0; data && at < data->d_size;) {
		struct cursor code = cursor_over((char *)data->d_buf + at, data->d_size - at);
		uint64_t start = header.sh_addr + at;
		uint64_t slot = decode_stub(stubs, &code, start);

		if (!slot) {
			at += STUB_ALIGNMENT;
			continue;
		}
		if (stubs->all.len > first)
			stubs->all.data[stubs->all.len - 1].end =
				MIN(stubs->all.data[stubs->all.len - 1].end, start);

		struct stub stub = { start, start + MIN(STUB_MAX_BYTES, data->d_size - at), NULL };

		TRY_ALLOC(vec_push(&stubs->all, stub) &&
			  map_put(&stubs->by_slot, slot, stubs->all.len));
		at = (data->d_size - code.left + STUB_ALIGNMENT - 1) & -(size_t)STUB_ALIGNMENT;
	}
	return NULL;
}

static bool read_relocation(const struct elf_file *file, Elf_Data *data, int index, GElf_Rela *out)
{
	GElf_Rel plain;

	if (data->d_type == ELF_T_RELA)
		return gelf_getrela(data, index, out);
	if (!gelf_getrel(data, index, &plain))
		return false;

	uint32_t addend = 0;

	if (GELF_R_TYPE(plain.r_info) == R_386_IRELATIVE)
		elf_file_read(file, plain.r_offset, &addend, sizeof(addend));
	*out = (GElf_Rela){ plain.r_offset, plain.r_info, addend };
	return true;
}

static struct error *name_stubs(struct stubs *stubs, Elf_Scn *section, const GElf_Shdr *header,
				const struct symtab *table)
{
	const struct elf_file *file = stubs->file;
	const uint64_t indirect = file->machine == EM_386 ? R_386_IRELATIVE : R_X86_64_IRELATIVE;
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
	     relocations && i < INT32_MAX && read_relocation(file, relocations, i, &entry); i++) {
		uint64_t index = map_get(&stubs->by_slot, entry.r_offset);
		struct symbol_def chooser;
		const char *name = "";
		GElf_Sym symbol;

		if (!index)
			continue;
		/* An indirect function's slot holds the address of the code that chooses it. */
		if (GELF_R_TYPE(entry.r_info) != indirect) {
			if (gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
				name = elf_file_string(strings, symbol.st_name);
		} else if (symtab_find(table, (uint64_t)entry.r_addend, &chooser) &&
			   chooser.start == (uint64_t)entry.r_addend) {
			name = chooser.name;
		}
		if (*name && !stubs->all.data[index - 1].name)
			TRY_ALLOC(stubs->all.data[index - 1].name =
					  arena_copy(&stubs->names, name, strnlen(name, 4096)));
	}
	return NULL;
}

struct error *plt_add_stubs(const struct elf_file *file, struct symtab *table)
{
	CLEANUP(stubs_deinit) struct stubs stubs = { .file = file };
	AUTO_BUFFER struct buffer name = { 0 };
	GElf_Shdr header;

	if (file->is_relocatable || (file->machine != EM_X86_64 && file->machine != EM_386))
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
