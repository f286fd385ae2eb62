/*
 * An ELF file as a loader sees it, by its program headers. libelf wants all of a file and its
 * section headers, and this one may have holes, or no such headers.
 */
#pragma once

#include "elf_file.h"

/* All zeroes is none. */
struct sparse_elf {
	struct file_reader reader;
	uint32_t machine, word_size;
	VEC(GElf_Phdr) segments;
	uint64_t sections_offset;
	uint32_t section_count, names_section;
};

/* What the reader refers to must outlive it. Call deinit either way. */
MUST_CHECK struct error *sparse_elf_init(struct sparse_elf *elf, struct file_reader reader);
void sparse_elf_deinit(struct sparse_elf *elf);

/* Fills an empty file with what stays of one once it is closed. */
MUST_CHECK struct error *sparse_elf_describe(const struct sparse_elf *elf, struct elf_file *file);

/* The first of that type; or the loaded one whose bytes in the file have that address; or NULL. */
const GElf_Phdr *sparse_elf_segment(const struct sparse_elf *elf, uint32_t type);
const GElf_Phdr *sparse_elf_segment_at(const struct sparse_elf *elf, uint64_t address);

/* The offset of what is loaded at the address. UINT64_MAX, where no read succeeds, if nothing is.
 */
uint64_t sparse_elf_offset(const struct sparse_elf *elf, uint64_t address);

/* As file_reader_cursor, by address. */
struct cursor sparse_elf_cursor(const struct sparse_elf *elf, uint64_t address, void *room,
				size_t size);

/* False if the file has no such header, or a hole in its place. */
bool sparse_elf_section(const struct sparse_elf *elf, uint32_t number, GElf_Shdr *header);

/* The same by its name, of at most 31 bytes. */
bool sparse_elf_find_section(const struct sparse_elf *elf, const char *name, GElf_Shdr *header);

/* The value of that tag in the dynamic segment, or 0. */
uint64_t sparse_elf_dynamic(const struct sparse_elf *elf, uint64_t tag);

/*
 * Adds the functions of .dynsym, and those of .symtab if it is there. *complete says that the
 * latter had some, and no hole.
 */
MUST_CHECK struct error *sparse_elf_symbols(const struct sparse_elf *elf, struct symtab *table,
					    bool *complete);

/* The same into an empty table, which it finishes. The result depends only on the bytes read. */
MUST_CHECK struct error *sparse_symbols_read(struct file_reader reader, struct symtab *table,
					     bool *complete);
