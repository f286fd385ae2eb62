/* Functions by address. All zeroes is an empty table. Add, finish, then find. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>
#include <xprof/stream/records.h>

enum binding {
	BINDING_WEAK,
	BINDING_LOCAL,
	BINDING_GLOBAL,
};

struct symtab_entry {
	uint64_t start;
	uint64_t end;
	uint32_t name; /* an offset into names */
	uint8_t binding;
	bool sized; /* otherwise end is only a bound, and the next symbol may come sooner */
	bool is_obsolete : 1;	  /* a version that only old programs call */
	bool is_indirect : 1;	  /* STT_GNU_IFUNC */
	bool was_global : 1;	  /* the linker made it local */
	bool linker_may_fold : 1; /* the linker may have put an equal function in its place */
	bool has_aliases : 1;	  /* set by symtab_finish */
	bool lists_aliases : 1;	  /* in the string that follows its name */
};

struct symtab {
	VEC(struct symtab_entry) entries;
	struct buffer names;
};

/* An empty name marks where a function before it must end, and names nothing itself. */
MUST_CHECK struct error *symtab_add(struct symtab *table, struct symtab_entry entry,
				    const char *name, size_t length);

/*
 * Sorts, leaves one entry at each address (aliases.h), and settles the ends. A label inside a sized
 * function is dropped, unless labels_divide: the kernel's own table lets it take over.
 */
void symtab_finish(struct symtab *table, bool labels_divide);

/* Sets all of symbol but its image. The name lasts as long as the table. */
bool symtab_find(const struct symtab *table, uint64_t address, struct symbol_def *symbol);

/* Whether a function starts there that another table, with other aliases, may call by that name. */
bool symtab_may_start(const struct symtab *table, uint64_t address, const char *name);

void symtab_deinit(struct symtab *table);
