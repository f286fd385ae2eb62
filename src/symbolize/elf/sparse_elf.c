/* Parses the headers, notes and dynamic segment of an ELF file that may have holes. */
#include "sparse_elf.h"

#include "notes.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 1024
#define MAX_DYNAMIC_ENTRIES 1024
#define GO_BUILD_INFO "\xff Go buildinf:"

static bool read_segment(const struct sparse_elf *elf, uint64_t offset, GElf_Phdr *segment)
{
	Elf32_Phdr narrow;

	if (elf->word_size == sizeof(uint64_t))
		return file_reader_read(&elf->reader, offset, segment, sizeof(*segment));
	if (!file_reader_read(&elf->reader, offset, &narrow, sizeof(narrow)))
		return false;
	*segment = (GElf_Phdr){ .p_type = narrow.p_type,
				.p_flags = narrow.p_flags,
				.p_offset = narrow.p_offset,
				.p_vaddr = narrow.p_vaddr,
				.p_filesz = narrow.p_filesz,
				.p_memsz = narrow.p_memsz,
				.p_align = narrow.p_align };
	return true;
}

struct error *sparse_elf_init(struct sparse_elf *elf, struct file_reader reader)
{
	uint8_t room[sizeof(Elf64_Ehdr)];
	struct cursor header = file_reader_cursor(&reader, 0, room, sizeof(room));
	const uint8_t *ident = cursor_take(&header, EI_NIDENT);

	*elf = (struct sparse_elf){ .reader = reader };
	if (!ident)
		return error_new("its ELF header cannot be read");
	if (memcmp(ident, ELFMAG, SELFMAG) != 0 || ident[EI_DATA] != ELFDATA2LSB)
		return error_new("not a little-endian ELF file");
	elf->word_size = ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	cursor_u16(&header); /* the type */
	elf->machine = cursor_u16(&header);
	cursor_take(&header, sizeof(uint32_t) + elf->word_size); /* the version and the entry */

	const uint64_t segments_offset = cursor_word(&header, elf->word_size);

	elf->sections_offset = cursor_word(&header, elf->word_size);
	cursor_take(&header, sizeof(uint32_t) + sizeof(uint16_t)); /* the flags and its own size */

	const uint64_t stride = cursor_u16(&header);
	const uint16_t count = cursor_u16(&header);

	cursor_u16(&header); /* the size of a section's header */

	const uint16_t sections = cursor_u16(&header);

	elf->names_section = cursor_u16(&header);
	elf->section_count = elf->sections_offset ? MIN(sections, MAX_SECTIONS) : 0;
	if (count > MAX_SEGMENTS)
		return error_new("not a valid ELF file: it has %u segments", count);
	TRY_ALLOC(vec_resize(&elf->segments, count));
	for (uint16_t i = 0; i < count; i++)
		if (!read_segment(elf, segments_offset + i * stride, &elf->segments.data[i]))
			return error_new("its program headers cannot be read");
	return NULL;
}

void sparse_elf_deinit(struct sparse_elf *elf)
{
	vec_deinit(&elf->segments);
	*elf = (struct sparse_elf){ 0 };
}

const GElf_Phdr *sparse_elf_segment(const struct sparse_elf *elf, uint32_t type)
{
	vec_each(segment, &elf->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

const GElf_Phdr *sparse_elf_segment_at(const struct sparse_elf *elf, uint64_t address)
{
	vec_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

uint64_t sparse_elf_offset(const struct sparse_elf *elf, uint64_t address)
{
	const GElf_Phdr *segment = sparse_elf_segment_at(elf, address);

	return segment ? saturating_add(segment->p_offset, address - segment->p_vaddr) : UINT64_MAX;
}

struct cursor sparse_elf_cursor(const struct sparse_elf *elf, uint64_t address, void *room,
				size_t size)
{
	return file_reader_cursor(&elf->reader, sparse_elf_offset(elf, address), room, size);
}

bool sparse_elf_section(const struct sparse_elf *elf, uint32_t number, GElf_Shdr *header)
{
	const uint32_t word = elf->word_size;
	const size_t size = word == 4 ? sizeof(Elf32_Shdr) : sizeof(Elf64_Shdr);
	uint8_t room[sizeof(Elf64_Shdr)];

	if (number >= elf->section_count)
		return false;

	struct cursor fields = file_reader_cursor(
		&elf->reader, saturating_add(elf->sections_offset, number * size), room, size);

	header->sh_name = cursor_u32(&fields);
	header->sh_type = cursor_u32(&fields);
	header->sh_flags = cursor_word(&fields, word);
	header->sh_addr = cursor_word(&fields, word);
	header->sh_offset = cursor_word(&fields, word);
	header->sh_size = cursor_word(&fields, word);
	header->sh_link = cursor_u32(&fields);
	header->sh_info = cursor_u32(&fields);
	header->sh_addralign = cursor_word(&fields, word);
	header->sh_entsize = cursor_word(&fields, word);
	return !fields.failed;
}

bool sparse_elf_find_section(const struct sparse_elf *elf, const char *name, GElf_Shdr *header)
{
	const size_t size = strlen(name) + 1;
	GElf_Shdr names;
	char found[32];

	if (size > sizeof(found) || !sparse_elf_section(elf, elf->names_section, &names))
		return false;
	for (uint32_t i = 1; sparse_elf_section(elf, i, header); i++)
		if (file_reader_read(&elf->reader, saturating_add(names.sh_offset, header->sh_name),
				     found, size) &&
		    memcmp(found, name, size) == 0)
			return true;
	return false;
}

uint64_t sparse_elf_dynamic(const struct sparse_elf *elf, uint64_t tag)
{
	const GElf_Phdr *segment = sparse_elf_segment(elf, PT_DYNAMIC);
	const size_t size = 2 * (size_t)elf->word_size;
	uint8_t room[sizeof(Elf64_Dyn)];

	for (size_t i = 0; segment && i < MIN(segment->p_filesz / size, MAX_DYNAMIC_ENTRIES); i++) {
		struct cursor entry = file_reader_cursor(
			&elf->reader, saturating_add(segment->p_offset, i * size), room, size);
		const uint64_t found = cursor_word(&entry, elf->word_size);

		if (found == DT_NULL)
			break;
		if (found == tag)
			return cursor_word(&entry, elf->word_size);
	}
	return 0;
}

static void read_notes(const struct sparse_elf *elf, uint64_t offset, uint64_t size,
		       uint64_t alignment, struct program_notes *notes)
{
	uint8_t room[FILE_PAGE_BYTES];

	program_notes_add(notes,
			  file_reader_cursor(&elf->reader, offset, room, MIN(size, sizeof(room))),
			  alignment);
}

/* Go's own linker begins the data with it, also in a program that has no notes. */
static bool has_go_build_info(const struct sparse_elf *elf)
{
	char start[sizeof(GO_BUILD_INFO) - 1];

	vec_each(segment, &elf->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
		    file_reader_read(&elf->reader, segment->p_offset, start, sizeof(start)) &&
		    memcmp(start, GO_BUILD_INFO, sizeof(start)) == 0)
			return true;
	return false;
}

struct error *sparse_elf_describe(const struct sparse_elf *elf, struct elf_file *file)
{
	struct program_notes notes = { 0 };
	GElf_Shdr section;

	*file = (struct elf_file){ .fd = -1, .machine = elf->machine, .word_size = elf->word_size };
	for (int executable = 1; executable >= 0; executable--) {
		file->code_segments = file->segments.len;
		vec_each(segment, &elf->segments)
			TRY(elf_file_add_segment(file, segment, executable));
	}
	vec_each(segment, &elf->segments)
		if (segment->p_type == PT_NOTE)
			read_notes(elf, segment->p_offset, segment->p_filesz, segment->p_align,
				   &notes);
	/* Go's linker may leave the GNU note out of the segment. */
	for (uint32_t i = 1; !notes.gnu_id.size && sparse_elf_section(elf, i, &section); i++)
		if (section.sh_type == SHT_NOTE)
			read_notes(elf, section.sh_offset, section.sh_size, section.sh_addralign,
				   &notes);
	file->build_id = notes.gnu_id.size ? notes.gnu_id : notes.go_id;
	file->is_go = notes.is_go || has_go_build_info(elf);
	return NULL;
}
