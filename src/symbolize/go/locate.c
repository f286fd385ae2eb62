/*
 * Go's table begins a section, unless another linker has merged it with more. Then the runtime's
 * moduledata leads to it. Its magic number alone would also find a program that this one embeds.
 */
#include "locate.h"

#define MODULE_TEXT 22	    /* the word of moduledata that has the address of the text */
#define MODULE_HEAD_WORDS 4 /* by which it is recognized */
#define HEADER_MAX_BYTES 128
#define SCAN_MAX_BYTES (64U << 20)
#define MAX_CANDIDATES 64

struct module_search {
	const struct sparse_elf *elf;
	struct go_table table;
	uint64_t module;
	size_t candidates;
};

typedef bool relocation_fn(void *context, const Elf64_Rela *entry, const Elf64_Rela *next);

/* Some linkers leave a zero where a pointer is to be, and put its value only in the relocation. */
static bool find_relocation(const struct sparse_elf *elf, relocation_fn *matches, void *context)
{
	const uint64_t start = sparse_elf_dynamic(elf, DT_RELA);
	const uint64_t size = MIN(sparse_elf_dynamic(elf, DT_RELASZ), SCAN_MAX_BYTES);
	Elf64_Rela block[128];

	for (uint64_t at = 0; elf->word_size == sizeof(uint64_t) && at + sizeof(*block) < size;
	     at += sizeof(block) - sizeof(*block)) {
		const size_t count = MIN(size - at, sizeof(block)) / sizeof(*block);

		if (sparse_elf_cursor(elf, start + at, block, count * sizeof(*block)).failed)
			continue;
		for (size_t i = 0; i + 1 < count; i++)
			if (!ELF64_R_SYM(block[i].r_info) &&
			    matches(context, block + i, block + i + 1))
				return true;
	}
	return false;
}

static bool take_addend(void *wanted, const Elf64_Rela *entry, const Elf64_Rela *next)
{
	Elf64_Rela *pointer = wanted;

	(void)next;
	if (entry->r_offset == pointer->r_offset)
		pointer->r_addend = entry->r_addend;
	return pointer->r_addend;
}

uint64_t go_module_pointer(const struct sparse_elf *elf, uint64_t module, uint32_t word)
{
	Elf64_Rela pointer = { .r_offset = module + (uint64_t)word * elf->word_size };

	if (sparse_elf_cursor(elf, pointer.r_offset, &pointer.r_addend, elf->word_size).failed)
		pointer.r_addend = 0;
	if (!pointer.r_addend)
		find_relocation(elf, take_addend, &pointer);
	return (uint64_t)pointer.r_addend;
}

/* It begins with a pointer to the table, and soon has another to the part after the header. */
static bool try_module(struct module_search *search, uint64_t module, uint64_t table, uint64_t part)
{
	uint32_t magic;

	if (part - table - 1 >= HEADER_MAX_BYTES ||
	    sparse_elf_cursor(search->elf, table, &magic, sizeof(magic)).failed ||
	    magic < 0xfffffff0 || search->candidates++ >= MAX_CANDIDATES)
		return false;
	search->module = module;
	return go_table_init(&search->table, search->elf, table,
			     go_module_pointer(search->elf, module, MODULE_TEXT));
}

/* Slices, whose length is their capacity, keep other pairs of pointers from costing a read. */
static bool try_words(struct module_search *search, uint64_t address, struct cursor at)
{
	uint64_t words[MODULE_HEAD_WORDS];

	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		words[i] = cursor_word(&at, search->elf->word_size);
	if (at.failed || !words[0])
		return false;
	if (words[2] == words[3])
		return words[2] && try_module(search, address, words[0], words[1]);
	return words[1] == words[2] && try_module(search, address, words[0], words[3]);
}

static bool scan(struct module_search *search, uint64_t start, uint64_t size)
{
	const struct sparse_elf *elf = search->elf;
	uint8_t room[FILE_PAGE_BYTES + MODULE_HEAD_WORDS * sizeof(uint64_t)];

	for (uint64_t done = -start % elf->word_size, step; done < size; done += step) {
		const uint64_t address = start + done;

		step = MIN(size - done, FILE_PAGE_BYTES - address % FILE_PAGE_BYTES);

		/* With a little of the next page, if that is there. */
		struct cursor page = sparse_elf_cursor(elf, address, room,
						       step + sizeof(room) - FILE_PAGE_BYTES);

		if (page.failed)
			page = sparse_elf_cursor(elf, address, room, step);
		for (uint64_t at = 0; at < step && page.left; at += elf->word_size) {
			if (try_words(search, address + at, page))
				return true;
			cursor_take(&page, elf->word_size);
		}
	}
	return false;
}

static bool try_relocations(void *search, const Elf64_Rela *entry, const Elf64_Rela *next)
{
	return next->r_offset == entry->r_offset + sizeof(uint64_t) &&
	       try_module(search, entry->r_offset, (uint64_t)entry->r_addend,
			  (uint64_t)next->r_addend);
}

static bool is_data(const GElf_Shdr *section)
{
	return section->sh_type == SHT_PROGBITS &&
	       (section->sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC;
}

static bool find_module(struct module_search *search)
{
	const struct sparse_elf *elf = search->elf;
	uint64_t budget = SCAN_MAX_BYTES;
	GElf_Shdr section;

	/* From Go 1.26 on it has a section. Before, it is in the last segment of data. */
	for (uint32_t i = 1; sparse_elf_section(elf, i, &section); i++)
		if (is_data(&section) && (section.sh_flags & SHF_WRITE) &&
		    scan(search, section.sh_addr, 1))
			return true;
	for (size_t i = elf->segments.len; i--;) {
		const GElf_Phdr *segment = &elf->segments.data[i];
		const uint64_t size = MIN(segment->p_filesz, budget);

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		if (scan(search, segment->p_vaddr, size))
			return true;
		budget -= size;
	}
	return find_relocation(elf, try_relocations, search);
}

uint64_t go_find_module(const struct sparse_elf *elf, const struct go_table *table)
{
	struct module_search search = { .elf = elf };

	return find_module(&search) && search.table.address == table->address ? search.module : 0;
}

bool go_table_locate(struct go_table *table, const struct sparse_elf *elf)
{
	struct module_search search = { .elf = elf };
	GElf_Shdr section;

	for (uint32_t i = 1; sparse_elf_section(elf, i, &section); i++)
		if (is_data(&section) && go_table_init(table, elf, section.sh_addr, 0))
			return true;
	if (!find_module(&search))
		return false;
	*table = search.table;
	return true;
}

bool go_table_load(struct go_table *table, const struct elf_file *file)
{
	CLEANUP(sparse_elf_deinit) struct sparse_elf elf = { 0 };

	if (!file->elf || !elf_file_is_go(file))
		return false;

	AUTO_ERROR struct error *error = sparse_elf_init(&elf, elf_file_reader(file));

	if (error || !go_table_locate(table, &elf))
		return false;

	const GElf_Phdr *segment = sparse_elf_segment_at(&elf, table->address);

	if (go_table_detach(table, segment->p_filesz - (table->address - segment->p_vaddr)))
		return true;
	go_table_deinit(table);
	return false;
}
