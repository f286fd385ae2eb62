/*
 * Go's table of functions, .gopclntab, in the forms of Go 1.2 and later. The runtime needs it, so
 * stripping leaves it. It is read only as far as each question needs, and may have holes.
 */
#pragma once

#include "elf/sparse_elf.h"

enum go_version {
	GO_NONE,
	GO_1_2,
	GO_1_16,
	GO_1_18,
	GO_1_20,
};

/* All zeroes is none. */
struct go_table {
	enum go_version version;
	struct file_reader reader;
	void *copy;	  /* what the reader reads, if the table has its own bytes */
	uint64_t address; /* of its header */
	uint64_t text;	  /* the address that functions count from */
	uint32_t word_size, instruction_unit, function_count;
	/* Offsets for the reader. Before Go 1.16, most parts count from the header. */
	uint64_t header, names, units, files, values, index, functions;
};

enum go_function_flag {
	GO_TOP_FRAME = 1 << 0,
	GO_WRITES_SP = 1 << 1,
};

struct go_function {
	uint64_t start, end;
	uint32_t name;
	uint32_t frame_sizes, files, lines; /* its tables of values; 0 if it has none */
	uint32_t unit;
	uint32_t inline_indexes,
		inline_tree; /* a table, and an offset or UINT32_MAX; from 1.18 on */
	uint8_t flags;	     /* from Go 1.17 on */
};

/* Reads the header at that address. False unless it describes code of this file. */
bool go_table_init(struct go_table *table, const struct sparse_elf *elf, uint64_t address,
		   uint64_t text);
void go_table_deinit(struct go_table *table);

/* Copies it into memory, so that it outlasts its file. */
bool go_table_detach(struct go_table *table, uint64_t size);

bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);

/* Both replace the contents of text. */
bool go_table_name(const struct go_table *table, uint32_t name, struct buffer *text);
bool go_table_file(const struct go_table *table, const struct go_function *function, int32_t number,
		   struct buffer *text);

/* A stretch of code for which one of a function's tables has one value. */
struct go_run {
	uint64_t start, end;
	int32_t value;
};

/* It gives up after max_runs of them. */
bool go_table_value(const struct go_table *table, const struct go_function *function,
		    uint32_t values, uint64_t address, size_t max_runs, struct go_run *run);

MUST_CHECK struct error *go_table_symbols(const struct go_table *table, struct symtab *symbols);
