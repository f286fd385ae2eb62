/* Reads a program's tables, and ties them to its image. */
#include "program_file.h"

#include "debug/symbols.h"

struct error *program_file_read(struct program_file *file, const struct elf_file *debug,
				bool wants_cfi, bool *complete)
{
	TRY(symbols_build(&file->elf, debug, &file->symbols, complete));
	if (wants_cfi)
		cfi_load(&file->cfi, &file->elf, debug);
	return NULL;
}

struct error *program_file_open_sparse(struct program_file *file, struct file_reader reader)
{
	program_file_drop_tables(file);
	elf_file_deinit(&file->elf);
	TRY(cfi_load_sparse(&file->cfi, reader));
	TRY(sparse_elf_describe(&file->cfi.sparse, &file->elf));
	if (file->elf.is_go)
		cfi_find_go_table(&file->cfi);
	return NULL;
}

void program_file_use_tables(struct program_file *file)
{
	file->image.symbols = &file->symbols;
	file->image.file = &file->elf;
	file->image.cfi = file->cfi.arch ? &file->cfi : NULL;
}

void program_file_drop_tables(struct program_file *file)
{
	symtab_deinit(&file->symbols);
	cfi_deinit(&file->cfi);
}

void program_file_deinit(struct program_file *file)
{
	/* A vDSO's bytes are among the image's strings. */
	program_file_drop_tables(file);
	elf_file_deinit(&file->elf);
	image_deinit(&file->image);
}
