/* An untrusted ELF file. It is read, not mapped: a file cut short must not raise SIGBUS. */
#pragma once

#include <gelf.h>

#include <xprof/arch/arch.h>
#include <xprof/base/arena.h>

#include "file_reader.h"
#include "symtab.h"

struct segment {
	uint64_t offset, address, size; /* the part that is in the file */
};

typedef VEC(struct segment) segment_vec;

struct elf_file {
	Elf *elf; /* NULL once closed; the fields below stay */
	int fd;
	struct arena *unpacked; /* what was decompressed for elf */
	uint32_t machine, word_size;
	bool is_relocatable;	  /* as a kernel module is */
	bool is_go;		  /* as far as its segments tell */
	struct build_id build_id; /* the GNU one; else Go's, or a supplementary file's */
	bool note_is_loaded;
	uint64_t note_address; /* of the build id's note */
	segment_vec segments;  /* the loaded ones, executable ones first */
	size_t code_segments;
};

/* It may be arch_unknown. */
static inline const struct arch *elf_file_arch(const struct elf_file *file)
{
	return arch_by_elf_machine(file->machine);
}

/* Takes the descriptor. Call deinit either way. All zeroes needs no deinit, but allows it. */
MUST_CHECK struct error *elf_file_init(struct elf_file *file, int fd);

/* For an image that is in memory, and stays there. */
MUST_CHECK struct error *elf_file_init_memory(struct elf_file *file, void *bytes, size_t size);

/* As elf_file_init, but the whole file may be compressed, as modules are. */
MUST_CHECK struct error *elf_file_init_packed(struct elf_file *file, int fd);

/* For a compressed image in memory, which need not stay there. */
MUST_CHECK struct error *elf_file_init_unpacking(struct elf_file *file, const void *bytes,
						 size_t size);

/* Whether the open file, read anew, still has the build id and header that it had. */
bool elf_file_reread_is_same(const struct elf_file *file);

void elf_file_close(struct elf_file *file);
void elf_file_deinit(struct elf_file *file);

/* Adds it if it is loaded, and is executable or not as asked. */
MUST_CHECK struct error *elf_file_add_segment(struct elf_file *file, const GElf_Phdr *segment,
					      bool executable);

/* It reads the open file, which must not move. */
struct file_reader elf_file_reader(const struct elf_file *file);

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* The bytes that would be loaded at address. False unless the file has them all. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size);

/* The sections that hold code, or failing that the segments. */
MUST_CHECK struct error *elf_file_code(const struct elf_file *file, segment_vec *code);

/*
 * Adds the functions of .symtab and .dynsym. *complete says that the former had some. Those of a
 * module count from the start of its text, as Linux lays that out.
 */
MUST_CHECK struct error *elf_file_symbols(const struct elf_file *file, struct symtab *table,
					  bool *complete);

/* By section number, the address that elf_file_symbols gives it; UINT64_MAX if it is no code. */
MUST_CHECK struct error *elf_file_place_code(const struct elf_file *file, u64_vec *places);

/* Searches .symtab for a symbol of any type. */
bool elf_file_find_symbol(const struct elf_file *file, const char *name, uint64_t *address);

bool elf_file_has_section(const struct elf_file *file, const char *name);

/* NULL if there is none. Sets *header. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header);

/*
 * The contents, or NULL if the file lacks them or section is NULL. A zlib or zstd section is
 * decompressed in place, so that from then on libdw, which may not know zstd, can read it too.
 */
Elf_Data *elf_file_section_data(const struct elf_file *file, Elf_Scn *section);

/* Those of the section with that name; none if it is missing, or the file is NULL or closed. */
struct cursor elf_file_contents(const struct elf_file *file, const char *name);

/* The file that has the DWARF which this one shares with others, by dwz's link or by DWARF 5's. */
bool elf_file_alt_link(const struct elf_file *file, const char **path, struct build_id *id);

/* Whether it has a build id that was recorded. perf pads one to 20 bytes, or cuts it to that. */
bool elf_file_is_build(const struct elf_file *file, const struct build_id *recorded);

/* A string of the table in that section; "" if there is none. */
const char *elf_file_string(const Elf_Data *strings, uint64_t offset);

bool elf_file_is_go(const struct elf_file *file);

/* False for a separate debug file, whose segments' offsets are not the program's. */
bool elf_file_has_code(const struct elf_file *file);

/* Link-time address minus file offset, if that is the same for all of its code. */
bool elf_file_code_bias(const struct elf_file *file, uint64_t *bias);
