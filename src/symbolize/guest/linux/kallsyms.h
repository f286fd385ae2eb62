/* Linux's own table of symbols, found by its shape in the bytes of a kernel. */
#pragma once

#include <xprof/arch/arch.h>

#include "symtab.h"

/* On any architecture: a table of symbols does not say which it is from. */
static inline bool is_linux_code(uint64_t address)
{
	return arch_by_linux_address(address) != &arch_unknown;
}

struct kallsym {
	uint64_t address;
	uint32_t name; /* an offset into names, of the type's letter and then the name */
};

/* All zeroes is an empty one. */
struct kallsyms {
	VEC(struct kallsym) symbols;
	struct buffer names;
};

/* Whether the bytes hold what may be the table's dictionary. The rest lies around it. */
bool kallsyms_may_be_in(struct cursor bytes);

/* The bytes lie at address. False, leaving the table empty, if they hold no sound one. */
bool kallsyms_decode(struct kallsyms *table, struct cursor bytes, uint64_t address);

MUST_CHECK struct error *kallsyms_add(struct kallsyms *table, uint64_t address, char type,
				      const char *name);

bool kallsyms_find(const struct kallsyms *table, const char *name, uint64_t *address);

/* 0 if there is no such symbol. */
uint64_t kallsyms_address(const struct kallsyms *table, const char *name);

/* The kernel's code, and the code that it boots with, which may be empty. */
struct text_ranges {
	uint64_t start, end, init_start, init_end;
};

struct text_ranges kallsyms_text(const struct kallsyms *table);

static inline bool text_ranges_have(const struct text_ranges *text, uint64_t address)
{
	return (address >= text->start && address < text->end) ||
	       (address >= text->init_start && address < text->init_end);
}

/* Fills and finishes an empty table with the functions. */
MUST_CHECK struct error *kallsyms_functions(const struct kallsyms *table, struct symtab *functions);

void kallsyms_deinit(struct kallsyms *table);
