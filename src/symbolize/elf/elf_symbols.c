/* The symbol tables of one ELF file. */
#include "elf_file.h"

#include <string.h>

#include "sparse_elf.h"
#include "symbol_entry.h"

#define NOT_PLACED UINT64_MAX

struct symbol_section {
	Elf_Data *symbols;
	Elf_Data *section_numbers; /* for a file with more sections than a symbol's field holds */
	Elf_Data *strings;
	Elf_Data *versions; /* of .dynsym */
};

static bool find_symbol_section(const struct elf_file *file, uint32_t type,
				struct symbol_section *found)
{
	GElf_Shdr header;

	*found = (struct symbol_section){ 0 };
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
		if (header.sh_type == type && !found->symbols) {
			found->symbols = elf_file_section_data(file, at);
			found->strings =
				elf_file_section_data(file, elf_getscn(file->elf, header.sh_link));
		} else if (header.sh_type == SHT_SYMTAB_SHNDX && type == SHT_SYMTAB) {
			found->section_numbers = elf_file_section_data(file, at);
		} else if (header.sh_type == SHT_GNU_versym && type == SHT_DYNSYM) {
			found->versions = elf_file_section_data(file, at);
		}
	}
	return found->symbols;
}

static bool has_hash_table_first(const struct elf_file *file)
{
	GElf_Shdr header;

	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);)
		if (header.sh_type == SHT_GNU_HASH || header.sh_type == SHT_HASH ||
		    header.sh_type == SHT_DYNSYM)
			return header.sh_type != SHT_DYNSYM;
	return false;
}

/* Of the linkers, GNU ld cannot. The others sign .comment, and order the sections differently. */
static bool linker_may_fold(const struct elf_file *file)
{
	GElf_Shdr header;
	const Elf_Data *comment =
		elf_file_section_data(file, elf_file_section(file, ".comment", &header));

	if (file->is_relocatable)
		return false;
	if (elf_file_has_section(file, ".note.gnu.gold-version"))
		return true;
	if (comment)
		return memmem(comment->d_buf, comment->d_size, "Linker: ", strlen("Linker: ")) ||
		       memmem(comment->d_buf, comment->d_size, "mold ", strlen("mold "));
	return elf_file_has_code(file) && elf_file_has_section(file, ".dynsym") &&
	       (!has_hash_table_first(file) || elf_file_has_section(file, ".relro_padding"));
}

/* GNU ld lists the symbols that it made local last, under a file without a name. */
static int first_made_local(const struct symbol_section *source)
{
	int first = INT32_MAX;
	GElf_Sym symbol;

	for (int i = 1; i < INT32_MAX && gelf_getsym(source->symbols, i, &symbol) &&
			GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
	     i++)
		if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			first = *elf_file_string(source->strings, symbol.st_name) ? INT32_MAX : i;
	return first;
}

static GElf_Versym version_of(const struct symbol_section *source, int index)
{
	GElf_Versym version;

	return source->versions && gelf_getversym(source->versions, index, &version) ? version : 0;
}

/* Linux puts a module's code sections end to end, but for those that it frees after loading. */
struct error *elf_file_place_code(const struct elf_file *file, u64_vec *places)
{
	const uint64_t code = SHF_EXECINSTR | SHF_ALLOC;
	uint64_t end = 0;
	GElf_Shdr header;

	TRY_ALLOC(vec_push(places, NOT_PLACED));
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
		uint64_t place = (header.sh_flags & code) == code ? header.sh_addr : NOT_PLACED;

		if (file->is_relocatable && place != NOT_PLACED) {
			uint64_t mask = MAX(header.sh_addralign, 1) - 1;

			place = NOT_PLACED;
			if (strncmp(elf_file_section_name(file, &header), ".init", 5) != 0) {
				place = (end + mask) & ~mask;
				end = place + header.sh_size;
			}
		}
		TRY_ALLOC(vec_push(places, place));
	}
	return NULL;
}

/* Tools that add or drop sections leave the numbers in .dynsym as they were. */
static bool lies_in_code(const segment_vec *code, uint64_t address)
{
	vec_each(section, code)
		if (address - section->address < section->size)
			return true;
	return false;
}

static void segment_vec_deinit(segment_vec *segments)
{
	vec_deinit(segments);
}

/* annobin marks ranges, and Arm's assemblers where code of some kind, or data, begins. */
static bool is_marker(const char *name)
{
	return strncmp(name, ".annobin", 8) == 0 ||
	       (name[0] == '$' && name[1] && strchr("adtx", name[1]) &&
		(!name[2] || name[2] == '.'));
}

static struct error *add_functions(const struct elf_file *file, uint32_t kind,
				   const u64_vec *places, struct symtab *table)
{
	CLEANUP(segment_vec_deinit) segment_vec code = { 0 };
	struct symbol_section source;
	Elf32_Word far_section = 0;
	GElf_Sym symbol;

	if (!find_symbol_section(file, kind, &source))
		return NULL;
	if (!file->is_relocatable)
		TRY(elf_file_code(file, &code));

	const bool may_fold = linker_may_fold(file);
	const uint64_t mode_bit = elf_file_arch(file)->code.mode_bit;
	const int made_local = first_made_local(&source);

	for (int i = 1; i < INT32_MAX && gelf_getsymshndx(source.symbols, source.section_numbers, i,
							  &symbol, &far_section);
	     i++) {
		size_t number = symbol.st_shndx == SHN_XINDEX ? far_section : symbol.st_shndx;
		int type = GELF_ST_TYPE(symbol.st_info);
		uint64_t place = number < places->len ? places->data[number] : NOT_PLACED;
		GElf_Shdr section;

		/* Among the few exported symbols, one without a size would swallow others. */
		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
		    (!symbol.st_size && kind == SHT_DYNSYM) || number == SHN_UNDEF ||
		    (symbol.st_shndx >= SHN_LORESERVE && symbol.st_shndx != SHN_XINDEX))
			continue;
		if (type != STT_NOTYPE)
			symbol.st_value &= ~mode_bit;
		symbol.st_value += file->is_relocatable ? place : 0;

		const bool is_in_section = place != NOT_PLACED &&
					   gelf_getshdr(elf_getscn(file->elf, number), &section) &&
					   symbol.st_value - place < section.sh_size;
		const char *name = elf_file_string(source.strings, symbol.st_name);

		if (!*name || is_marker(name) ||
		    !(is_in_section || (symbol.st_size && lies_in_code(&code, symbol.st_value))))
			continue;

		struct symtab_entry entry =
			symbol_entry(&symbol, name, version_of(&source, i), may_fold);

		if (!entry.sized)
			entry.end = saturating_add(place, section.sh_size);
		entry.was_global = i > made_local && !file->is_relocatable;
		TRY(symtab_add(table, entry, name, symbol_name_length(name)));
	}
	return NULL;
}

/* The loader needs no section headers, so a file may lack them, or have false ones. */
static struct error *add_by_segments(const struct elf_file *file, struct symtab *table)
{
	CLEANUP(sparse_elf_deinit) struct sparse_elf sparse = { 0 };
	AUTO_ERROR struct error *error = sparse_elf_init(&sparse, elf_file_reader(file));
	bool complete;

	sparse.section_count = 0;
	return error ? NULL : sparse_elf_symbols(&sparse, table, &complete);
}

struct error *elf_file_symbols(const struct elf_file *file, struct symtab *table, bool *complete)
{
	CLEANUP(u64_vec_deinit) u64_vec places = { 0 };
	size_t before = table->entries.len;

	*complete = false;
	TRY(elf_file_place_code(file, &places));
	TRY(add_functions(file, SHT_SYMTAB, &places, table));
	*complete = table->entries.len > before;
	TRY(add_functions(file, SHT_DYNSYM, &places, table));
	return table->entries.len == before && elf_file_has_code(file)
		       ? add_by_segments(file, table)
		       : NULL;
}

bool elf_file_find_symbol(const struct elf_file *file, const char *name, uint64_t *address)
{
	struct symbol_section source;
	GElf_Sym symbol;

	if (!find_symbol_section(file, SHT_SYMTAB, &source))
		return false;
	for (int i = 1; i < INT32_MAX && gelf_getsym(source.symbols, i, &symbol); i++) {
		if (symbol.st_shndx != SHN_UNDEF &&
		    strcmp(elf_file_string(source.strings, symbol.st_name), name) == 0) {
			*address = symbol.st_value;
			return true;
		}
	}
	return false;
}
