/* A process's JIT functions, over time: one may take another's place. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/base/error.h>
#include <xprof/base/map.h>
#include <xprof/base/vec.h>

struct jit_function {
	uint64_t start, size;
	const char *name;
	const void *frames; /* its .eh_frame, from a jitdump */
	uint32_t frames_size;
	/* It was announced between these times. They are the same if its record has the time. */
	uint64_t not_before, known_by;
	uint32_t generation; /* 0 until jit_table_generation is asked */
};

struct jit_link {
	uint32_t function;
	uint32_t older; /* an index into links, plus one */
};

/* Bounds the bytes of several tables together. */
struct jit_room {
	size_t taken, most;
	struct jit_room *outer; /* if not NULL, they must fit in that one too */
};

/* All zeroes is an empty one. */
struct jit_table {
	VEC(struct jit_function) functions;
	VEC(struct jit_link) links;
	struct map newest; /* by bucket of addresses: an index into links, plus one */
	struct arena names;
	struct jit_room *room;	  /* or NULL */
	size_t charged;		  /* to that */
	uint64_t horizon;	  /* functions that had been replaced by then may be missing */
	uint32_t last_generation; /* the highest of theirs */
	size_t compacted_len;
};

/* Copies the name and the frames. Fails if the table is full. */
MUST_CHECK struct error *jit_table_add(struct jit_table *table, struct jit_function function);
void jit_table_deinit(struct jit_table *table);

/* Whether it has grown enough since the last compaction to pay for another. */
bool jit_table_wants_compaction(const struct jit_table *table);

/*
 * Drops the functions that others had wholly replaced by that time, unless their places are not 0.
 * places has one for each function, and gets its new index plus one, or 0. A failure changes
 * nothing in the table.
 */
MUST_CHECK struct error *jit_table_compact(struct jit_table *table, uint64_t horizon,
					   uint32_t *places);

/* The function at that address and time, or NULL; *unsure says that it is one of several. */
struct jit_function *jit_table_find(const struct jit_table *table, uint64_t address, uint64_t time,
				    bool *unsure);

/* Whether one from that index on has another name, and may have been in the range by that time. */
bool jit_table_has_rival(const struct jit_table *table, size_t first, const char *name,
			 uint64_t lowest, uint64_t highest, uint64_t time);

/* From 1. Functions that overlap get different ones, so each generation can be one image. */
uint32_t jit_table_generation(const struct jit_table *table, struct jit_function *function);
