/* An untrusted ELF file. It is read, not mapped: a file cut short must not raise SIGBUS. */
#pragma once

#include <gelf.h>

#include "symtab.h"

struct segment {
	uint64_t offset, address, size; /* the part that is in the file */
};

typedef VEC(struct segment) segment_vec;

struct elf_file {
	Elf *elf; /* NULL once closed; the fields below stay */
	int fd;
	uint32_t machine, word_size;
	struct build_id build_id;
	bool note_is_loaded;
	uint64_t note_address; /* of the build id's note */
	segment_vec segments;  /* the loaded ones, executable ones first */
};

/* Takes the descriptor. Call deinit either way. All zeroes needs no deinit, but allows it. */
MUST_CHECK struct error *elf_file_init(struct elf_file *file, int fd);

/* For an image that is in memory, and stays there. */
MUST_CHECK struct error *elf_file_init_memory(struct elf_file *file, void *bytes, size_t size);

void elf_file_close(struct elf_file *file);
void elf_file_deinit(struct elf_file *file);

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* The bytes that would be loaded at address. False unless the file has them all. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size);

/* The sections that hold code, or failing that the segments. */
MUST_CHECK struct error *elf_file_code(const struct elf_file *file, segment_vec *code);

/* Adds the functions of .symtab, or else of .dynsym. *complete says that it was the former. */
MUST_CHECK struct error *elf_file_symbols(const struct elf_file *file, struct symtab *table,
					  bool *complete);

/* Searches .symtab for a symbol of any type. */
bool elf_file_find_symbol(const struct elf_file *file, const char *name, uint64_t *address);

bool elf_file_has_section(const struct elf_file *file, const char *name);
