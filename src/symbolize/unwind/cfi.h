/* An image's call frame information, compiled address by address into small rules. */
#pragma once

#include <elfutils/libdw.h>

#include <xprof/base/arena.h>
#include <xprof/base/map.h>

#include "elf/elf_file.h"
#include "unwinder.h"

#define MAX_SAVED_REGISTERS 8

struct saved_register {
	int32_t offset; /* from the CFA */
	uint8_t number;
};

/* How to find the caller's registers. Those not listed are unchanged. */
struct cfi_rule {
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
	segment_vec stubs;	 /* the PLT sections */
	const struct arch *arch; /* NULL until it is loaded */
	struct map rules;	 /* by address */
	struct arena arena;
};

/*
 * Reads .eh_frame from an open file, and .debug_frame from it or its debug file (which may be
 * NULL). What cannot be read is left out: those frames are then walked by frame pointer.
 */
void cfi_load(struct cfi *cfi, const struct elf_file *file, const struct elf_file *debug);
void cfi_deinit(struct cfi *cfi);

/* The rule at a link-time address, or NULL. */
const struct cfi_rule *cfi_find(struct cfi *cfi, uint64_t address);

enum unwind_result unwind_by_cfi(struct unwinder *unwinder, const struct cfi_rule *rule);

/* The value of a DWARF expression, with UNWIND_CALLER; or the reason that there is none. */
enum unwind_result cfi_evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops, size_t count,
				uint64_t cfa, uint64_t *value);
