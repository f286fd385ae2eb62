/* Decodes definition records into the tables of a part. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/base/cursor.h>
#include <xprof/stream/reader.h>

struct definitions {
	struct part part;
	struct arena strings;
	uint64_t holes; /* made so far in the whole file: a small file must not cost gigabytes */
	size_t whole_stacks; /* once linked: the ids from 1 to below this are all defined */
	bool out_of_memory;
};

/* Empties the tables for the next part. */
MUST_CHECK struct error *definitions_reset(struct definitions *defs);
void definitions_deinit(struct definitions *defs);

/* Fails the cursor if the record is malformed. Records may come in any order, and twice. */
MUST_CHECK struct error *definitions_add(struct definitions *defs, uint64_t type,
					 struct cursor *body);

/* Call once, after the last record. Turns whatever leans on a hole into a hole. */
MUST_CHECK struct error *definitions_link(struct definitions *defs);

/* A field at the end of a record, which earlier writers left out: then it is 0. */
static inline uint32_t get_added_field(struct cursor *body)
{
	return body->left ? cursor_bounded(body, UINT32_MAX) : 0;
}

#define IS_DEFINED(table, id, field) ((id) < (table).len && (table).data[id].field)
