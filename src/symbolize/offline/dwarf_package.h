/* Split DWARF's units in a package, PROGRAM.dwp, which libdw reads only from version 0.191 on. */
#pragma once

#include <elfutils/libdw.h>

#include "elf/elf_file.h"

/* All zeroes is none. */
struct packaged_unit {
	Dwarf_Die die; /* it has no table of lines and files: the skeleton has that */
	Dwarf *dwarf;
	Elf *elf;
	void *headers;
	struct buffer info, abbreviations;
};

/*
 * The unit that a skeleton in debug stands for, if the package has one with its id. Both files must
 * stay open for as long as it. Call deinit either way.
 */
bool packaged_unit_open(struct packaged_unit *unit, const struct elf_file *package,
			const struct elf_file *debug, Dwarf_Die *skeleton);
void packaged_unit_deinit(struct packaged_unit *unit);
