/* An executable, library or vDSO with its symbols and unwind rules, on the host or in a guest. */
#pragma once

#include "image.h"

/* The image points into it, so it must not move. */
struct program_file {
	struct image image;
	struct elf_file elf;
	struct symtab symbols;
	struct cfi cfi;
};

/*
 * Reads the tables of the open file and of its debug file, which may be NULL or closed. *complete
 * is false if only exported functions are known.
 */
MUST_CHECK struct error *program_file_read(struct program_file *file, const struct elf_file *debug,
					   bool wants_cfi, bool *complete);

/*
 * For a file that may have holes. Its elf is filled in as if it had been closed, and its symbols
 * are left to sparse_symbols_read. Go's table and .eh_frame are read as they are needed, so the
 * reader must work for as long as the file lasts.
 */
MUST_CHECK struct error *program_file_open_sparse(struct program_file *file,
						  struct file_reader reader);

/* Has the image use those tables. Call it once they are known to be of the file that ran. */
void program_file_use_tables(struct program_file *file);

void program_file_drop_tables(struct program_file *file);
void program_file_deinit(struct program_file *file);
