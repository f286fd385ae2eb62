/* The text form of a kernel's symbols, which /proc/kallsyms and /proc/xen/xensyms share. */
#pragma once

#include "symtab.h"

struct symbol_line {
	uint64_t address;
	char type;
	const char *name;
	const char *module; /* NULL in the kernel proper */
};

typedef struct error *symbol_line_handler(void *context, const struct symbol_line *line);

/* Lines that are not "ADDRESS TYPE NAME [MODULE]" are passed over. */
MUST_CHECK struct error *symbol_lines_read(int fd, symbol_line_handler *handle, void *context);

bool symbol_line_is_code(const struct symbol_line *line);

/* Adds code by name, reaching to the next symbol but at most to bound; anything else as an end. */
MUST_CHECK struct error *symbol_line_add(struct symtab *table, const struct symbol_line *line,
					 uint64_t bound);

/* The code of a kernel or hypervisor: what lies between _stext and _etext. */
struct core_symbols {
	struct symtab table;
	uint64_t start, end; /* 0 if they were not seen, or are hidden */
};

/* A symbol_line_handler for a struct core_symbols. Then finish its table. */
MUST_CHECK struct error *core_symbols_add(void *context, const struct symbol_line *line);
