/* An image's call frame information, compiled address by address into small rules. */
#pragma once

#include <elfutils/libdw.h>

#include <xprof/base/arena.h>
#include <xprof/base/map.h>
#include <xprof/stream/message.h>

#include "elf/elf_file.h"

#define MAX_SAVED_REGISTERS 8

struct saved_register {
	int32_t offset; /* from the CFA */
	uint8_t number;
};

/* How to find the caller's registers. Those not listed are unchanged. */
struct unwind_rule {
	Dwarf_Frame *general; /* if not NULL, the rule did not fit the fields below */
	int32_t cfa_offset;
	uint8_t cfa_register;
	uint8_t saved_count;
	bool is_outermost;
	bool is_signal_frame; /* the caller was interrupted, so its address is exact */
	struct saved_register saved[MAX_SAVED_REGISTERS];
};

/* All zeroes is an image without any. It keeps no descriptor. */
struct cfi {
	Elf *elf;
	Dwarf_CFI *eh_frame;
	void *debug_image;
	Elf *debug_elf;
	Dwarf *debug_dwarf;
	Dwarf_CFI *debug_frame;
	segment_vec stubs; /* the PLT sections */
	uint32_t word_size;
	struct map rules; /* by address */
	struct arena arena;
};

/*
 * Reads .eh_frame from an open file, and .debug_frame from it or its debug file (which may be
 * NULL). What cannot be read is left out: those frames are then walked by frame pointer.
 */
void cfi_load(struct cfi *cfi, const struct elf_file *file, const struct elf_file *debug);
void cfi_deinit(struct cfi *cfi);

/* The rule at a link-time address, or NULL. */
const struct unwind_rule *cfi_find(struct cfi *cfi, uint64_t address);

/* DWARF's numbers for the registers that the unwinder itself needs. */
struct register_numbers {
	uint8_t ip, sp, fp;
};

static inline struct register_numbers register_numbers_for(uint32_t word_size)
{
	return word_size == 4 ? (struct register_numbers){ 8, 4, 5 }
			      : (struct register_numbers){ 16, 7, 6 };
}
