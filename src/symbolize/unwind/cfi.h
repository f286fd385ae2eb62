/* An image's call frame information, compiled address by address into small rules. */
#pragma once

#include <elfutils/libdw.h>

#include <xprof/base/arena.h>
#include <xprof/base/map.h>

#include "eh_frame.h"
#include "go/table.h"
#include "lone_section.h"
#include "unwinder.h"

#define MAX_SAVED_REGISTERS 12

struct saved_register {
	int32_t offset; /* from the CFA */
	uint8_t number;
};

/* How to find the caller's registers. Those not listed are unchanged. */
struct cfi_rule {
	Dwarf_Frame *general; /* if not NULL, the rule did not fit the fields below */
	uint64_t from, until; /* addresses for which it is known to hold; both may be 0 */
	int32_t cfa_offset;
	uint8_t cfa_register;
	uint8_t saved_count;
	bool is_outermost;
	bool is_signal_frame;	  /* the caller was interrupted, so its address is exact */
	bool is_signal_context;	  /* also, and the rest is as the architecture's table says */
	bool keeps_frame_pointer; /* which points to its caller's, and to its return address */
	bool is_frameless;	  /* so that no call returns there */
	struct saved_register saved[MAX_SAVED_REGISTERS];
};

/* Where the rule has saved that register, or NULL. */
static inline const struct saved_register *cfi_rule_saves(const struct cfi_rule *rule,
							  uint8_t number)
{
	for (size_t i = 0; i < rule->saved_count; i++)
		if (rule->saved[i].number == number)
			return &rule->saved[i];
	return NULL;
}

struct kept_section {
	uint64_t offset;
	struct file_reader bytes;
};

/* All zeroes is an image without any. It keeps no descriptor, and must not move. */
struct cfi {
	Elf *elf;
	Dwarf_CFI *eh_frame;
	struct lone_section debug_frame;
	struct go_table go;
	struct sparse_elf sparse;
	struct eh_list list;
	struct kept_section kept[2]; /* all that it reads, unless there is a source */
	struct file_reader source;   /* if it has a function, rules are read through it as needed */
	bool met_hole;		     /* in it, during the last search for a rule */
	bool lacks_go_table;	     /* because of a hole */
	VEC(struct lone_section) entries; /* of its functions, those that general rules refer to */
	struct buffer name;		  /* of the function that was last found */
	segment_vec stubs;		  /* the PLT sections */
	const struct arch *arch;	  /* NULL until it is loaded */
	struct map nearby;		  /* the rule that was last compiled in a stretch of code */
	struct map rules;		  /* by address */
	struct arena arena;
};

/*
 * Reads .eh_frame from an open file, and .debug_frame from it or its debug file (which may be
 * NULL). What cannot be read is left out: those frames are then walked by frame pointer.
 */
void cfi_load(struct cfi *cfi, const struct elf_file *file, const struct elf_file *debug);

/* For a file that may have holes. Its ELF and program headers must be there. */
MUST_CHECK struct error *cfi_load_sparse(struct cfi *cfi, struct file_reader reader);

/* For a Go program with holes, whose table is not found as long as those hide it. */
void cfi_find_go_table(struct cfi *cfi);
void cfi_deinit(struct cfi *cfi);

/*
 * The function at a link-time address: by Go's table, or with the name "" by .eh_frame. The name
 * lasts until the next call.
 */
bool cfi_find_function(struct cfi *cfi, uint64_t address, struct symbol_def *symbol);

/* The rule at a link-time address, or NULL. */
const struct cfi_rule *cfi_find(struct cfi *cfi, uint64_t address);

/* From a whole .eh_frame that lies at frames_address. False also if the rule is a general one. */
bool cfi_compile_bytes(const struct arch *arch, struct cursor frames, uint64_t frames_address,
		       uint64_t address, struct cfi_rule *rule);

enum unwind_result unwind_by_cfi(struct unwinder *unwinder, const struct cfi_rule *rule);

/* The value of a DWARF expression, with UNWIND_CALLER; or the reason that there is none. */
enum unwind_result cfi_evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops, size_t count,
				uint64_t cfa, uint64_t *value);
