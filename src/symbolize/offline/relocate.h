/* A module's DWARF is full of zeroes until its relocations are applied. */
#pragma once

#include "elf/elf_file.h"

/* Not 0, which in DWARF marks code that the linker dropped. */
#define RELOCATED_TEXT UINT64_C(0x10000)

/* Changes the debug sections in memory, as if the module's text began at RELOCATED_TEXT. */
MUST_CHECK struct error *relocate_debug_sections(const struct elf_file *file);
