/* The functions that a process has generated, over time: one may take another's place. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/base/error.h>
#include <xprof/base/map.h>
#include <xprof/base/vec.h>

struct generated_function {
	uint64_t start, size;
	const char *name;
	/* It was announced between these times. They are the same if its record has the time. */
	uint64_t not_before, known_by;
	uint32_t generation; /* 0 until code_table_generation is asked */
};

struct code_link {
	uint32_t function;
	uint32_t older; /* an index into links, plus one */
};

/* All zeroes is an empty one. */
struct code_table {
	VEC(struct generated_function) functions;
	VEC(struct code_link) links;
	struct map newest; /* by bucket of addresses: an index into links, plus one */
	struct arena names;
};

/* Copies the name. Fails if the table is full. */
MUST_CHECK struct error *code_table_add(struct code_table *table,
					struct generated_function function);
void code_table_deinit(struct code_table *table);

/* The function at that address and time, or NULL; *unsure says that it is one of several. */
struct generated_function *code_table_find(const struct code_table *table, uint64_t address,
					   uint64_t time, bool *unsure);

/* Whether one from that index on has another name, and may have been in the range by that time. */
bool code_table_has_rival(const struct code_table *table, size_t first, const char *name,
			  uint64_t lowest, uint64_t highest, uint64_t time);

/* From 1. Functions that overlap get different ones, so each generation can be one image. */
uint32_t code_table_generation(const struct code_table *table, struct generated_function *function);
