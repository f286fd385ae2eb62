/* libdw reads call frame information only from an ELF file, so bare bytes get a small one. */
#pragma once

#include <elfutils/libdw.h>

#include <xprof/arch/arch.h>

/* All zeroes is none. */
struct lone_section {
	void *image;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *frames; /* NULL if the bytes could not be used */
};

/* Both copy the bytes. The pointers in .eh_frame are relative to its address. */
struct lone_section lone_debug_frame(const struct arch *arch, struct cursor bytes);
struct lone_section lone_eh_frame(const struct arch *arch, struct cursor bytes, uint64_t address);
void lone_section_deinit(struct lone_section *section);
