/* The library that the kernel maps into every process. It has no file, and few symbols. */
#pragma once

#include "files.h"

/* Opens the vDSO that the task had, as file->program.elf. */
MUST_CHECK struct error *vdso_open(const struct file_finder *finder, struct mapped_file *file,
				   const struct sighting *sighting);

/*
 * Some entry points are one jump, to a body without a symbol: gives such a body the entry's name.
 * The table must be finished, and stays so.
 */
MUST_CHECK struct error *vdso_name_bodies(const struct elf_file *elf, struct symtab *table);
