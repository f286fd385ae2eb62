#include "elf_file.h"

#include <xprof/io.h>

#include "notes.h"

#define MAX_SEGMENTS 4096
#define NOTES_MAX_BYTES (1U << 20)

static struct error *malformed(void)
{
	return error_new("not a valid ELF file: %s", elf_errmsg(-1));
}

static void read_notes(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t alignment)
{
	if (file->build_id.size || size > NOTES_MAX_BYTES || offset > INT64_MAX)
		return;

	const Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)offset, size, ELF_T_BYTE);
	uint64_t within;

	if (data && notes_find_build_id(cursor_over(data->d_buf, data->d_size), alignment,
					&file->build_id, &within))
		file->note_is_loaded =
			elf_file_address_of(file, offset + within, &file->note_address);
}

static struct error *read_headers(struct elf_file *file)
{
	GElf_Ehdr header;
	GElf_Phdr segment;
	GElf_Shdr section;
	size_t count;

	if (elf_kind(file->elf) != ELF_K_ELF)
		return error_new("not an ELF file");
	if (!gelf_getehdr(file->elf, &header) || elf_getphdrnum(file->elf, &count) < 0)
		return malformed();
	if (count > MAX_SEGMENTS)
		return error_new("not a valid ELF file: it has %zu segments", count);
	file->machine = header.e_machine;
	file->word_size = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;

	for (int executable = 1; executable >= 0; executable--)
		for (int i = 0; i < (int)count && gelf_getphdr(file->elf, i, &segment); i++)
			if (segment.p_type == PT_LOAD &&
			    (segment.p_flags & PF_X) == (unsigned int)executable)
				TRY_ALLOC(vec_push(&file->segments,
						   (struct segment){ segment.p_offset,
								     segment.p_vaddr,
								     segment.p_filesz }));
	for (int i = 0; i < (int)count && gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE)
			read_notes(file, segment.p_offset, segment.p_filesz, segment.p_align);
	for (Elf_Scn *at = NULL; !file->build_id.size && (at = elf_nextscn(file->elf, at));)
		if (gelf_getshdr(at, &section) && section.sh_type == SHT_NOTE)
			read_notes(file, section.sh_offset, section.sh_size, section.sh_addralign);
	return NULL;
}

struct error *elf_file_init(struct elf_file *file, int fd)
{
	elf_version(EV_CURRENT);
	*file = (struct elf_file){ .elf = elf_begin(fd, ELF_C_READ, NULL), .fd = fd };
	if (file->elf)
		return read_headers(file);
	close(fd);
	return malformed();
}

struct error *elf_file_init_memory(struct elf_file *file, void *bytes, size_t size)
{
	elf_version(EV_CURRENT);
	*file = (struct elf_file){ .elf = elf_memory(bytes, size), .fd = -1 };
	return file->elf ? read_headers(file) : malformed();
}

void elf_file_close(struct elf_file *file)
{
	if (!file->elf)
		return;
	elf_end(TAKE(file->elf));
	close_fd(&file->fd);
}

void elf_file_deinit(struct elf_file *file)
{
	elf_file_close(file);
	vec_deinit(&file->segments);
	*file = (struct elf_file){ 0 };
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	vec_each(segment, &file->segments) {
		if (offset - segment->offset < segment->size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size)
{
	vec_each(segment, &file->segments) {
		uint64_t within = address - segment->address;
		size_t got;

		if (within >= segment->size || size > segment->size - within)
			continue;

		AUTO_ERROR struct error *error =
			read_at(file->fd, segment->offset + within, to, size, &got);

		return !error && got == size;
	}
	return false;
}

static bool is_code(Elf_Scn *section, GElf_Shdr *header)
{
	return section && gelf_getshdr(section, header) && (header->sh_flags & SHF_EXECINSTR) &&
	       (header->sh_flags & SHF_ALLOC);
}

struct error *elf_file_code(const struct elf_file *file, segment_vec *code)
{
	GElf_Shdr header;

	for (Elf_Scn *at = NULL; code->len < MAX_SEGMENTS && (at = elf_nextscn(file->elf, at));)
		if (is_code(at, &header))
			TRY_ALLOC(vec_push(code, (struct segment){ header.sh_offset, header.sh_addr,
								   header.sh_size }));
	if (!code->len && file->segments.len)
		TRY_ALLOC(vec_push(code, file->segments.data[0]));
	return NULL;
}

struct symbol_section {
	Elf_Data *symbols;
	Elf_Data *section_numbers; /* for a file with more sections than a symbol's field holds */
	size_t strings;
};

static bool find_symbol_section(const struct elf_file *file, uint32_t type,
				struct symbol_section *found)
{
	GElf_Shdr header;

	*found = (struct symbol_section){ 0 };
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
		if (header.sh_type == type && !found->symbols) {
			found->symbols = elf_getdata(at, NULL);
			found->strings = header.sh_link;
		} else if (header.sh_type == SHT_SYMTAB_SHNDX && type == SHT_SYMTAB) {
			found->section_numbers = elf_getdata(at, NULL);
		}
	}
	return found->symbols && found->symbols->d_size;
}

static uint8_t binding_of(const GElf_Sym *symbol)
{
	if (GELF_ST_BIND(symbol->st_info) == STB_WEAK)
		return BINDING_WEAK;
	return GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? BINDING_LOCAL : BINDING_GLOBAL;
}

struct error *elf_file_symbols(const struct elf_file *file, struct symtab *table, bool *complete)
{
	struct symbol_section source;
	Elf32_Word far_section = 0;
	GElf_Sym symbol;

	*complete = find_symbol_section(file, SHT_SYMTAB, &source);
	if (!*complete && !find_symbol_section(file, SHT_DYNSYM, &source))
		return NULL;
	for (int i = 1; i < INT32_MAX && gelf_getsymshndx(source.symbols, source.section_numbers, i,
							  &symbol, &far_section);
	     i++) {
		size_t number = symbol.st_shndx == SHN_XINDEX ? far_section : symbol.st_shndx;
		int type = GELF_ST_TYPE(symbol.st_info);
		GElf_Shdr section;

		/* Among the few exported symbols, one without a size would swallow its neighbours.
		 */
		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
		    (!symbol.st_size && !*complete) ||
		    (symbol.st_shndx >= SHN_LORESERVE && symbol.st_shndx != SHN_XINDEX) ||
		    !is_code(elf_getscn(file->elf, number), &section) ||
		    symbol.st_value - section.sh_addr >= section.sh_size)
			continue;

		const char *name = elf_strptr(file->elf, source.strings, symbol.st_name);
		struct symtab_entry entry = {
			.start = symbol.st_value,
			.end = symbol.st_size ? saturating_add(symbol.st_value, symbol.st_size)
					      : saturating_add(section.sh_addr, section.sh_size),
			.binding = binding_of(&symbol),
			.sized = symbol.st_size,
		};

		/* After an @ comes the symbol's version. */
		if (name && *name)
			TRY(symtab_add(table, entry, name, 1 + strcspn(name + 1, "@")));
	}
	return NULL;
}

bool elf_file_find_symbol(const struct elf_file *file, const char *name, uint64_t *address)
{
	struct symbol_section source;
	GElf_Sym symbol;

	if (!find_symbol_section(file, SHT_SYMTAB, &source))
		return false;
	for (int i = 1; i < INT32_MAX && gelf_getsym(source.symbols, i, &symbol); i++) {
		const char *found = elf_strptr(file->elf, source.strings, symbol.st_name);

		if (found && symbol.st_shndx != SHN_UNDEF && strcmp(found, name) == 0) {
			*address = symbol.st_value;
			return true;
		}
	}
	return false;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return false;
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
		const char *found = elf_strptr(file->elf, names, header.sh_name);

		if (found && strcmp(found, name) == 0)
			return true;
	}
	return false;
}
