/* A writer's state and the encoding of a record's fields, for the writer's own files. */
#pragma once

#include <string.h>

#include <xprof/base/intern.h>
#include <xprof/stream/writer.h>

#include "chunk_writer.h"
#include "stack_table.h"

#define WAITING_SAMPLES 32

enum sample_column {
	COLUMN_TIME,
	COLUMN_CONTEXT,
	COLUMN_STACK,
	COLUMN_WEIGHT,
	COLUMN_COUNT
};

struct image_index {
	struct map frames[2]; /* by offset; [1] has the return addresses */
	struct map symbols;   /* by start */
};

/* What one part has defined. */
struct tables {
	u64_vec source_periods;
	u64_vec context_periods;
	VEC(struct image_index) images;
	struct stack_table stacks;
	struct map domain_ids; /* by alias */
	struct intern contexts;
	struct intern notes;
	uint32_t domains, symbols, frames, evidence;
	uint64_t samples;
	uint64_t definition_bytes;
	bool has_machine;
};

struct writer {
	struct chunk_writer chunks;
	struct error *error;
	struct machine_def machine;
	const struct arch *arch;
	struct tables tables;
	struct intern pinned_notes;
	struct buffer body; /* of the record being built */

	/* The next definitions chunk. */
	struct buffer definitions;
	struct buffer frames;
	uint32_t first_frame;

	/* Samples whose stacks have yet to be interned. */
	struct sample waiting[WAITING_SAMPLES];
	struct stack_search searches[WAITING_SAMPLES];
	size_t waiting_count;
	u32_vec waiting_frames;

	/* The next data chunk. */
	struct buffer data;
	struct buffer columns[COLUMN_COUNT];
	uint32_t pending_samples;
	uint64_t last_time_us;
};

/* Returns the id that stands for none. */
static inline uint32_t out_of_memory(struct writer *writer)
{
	error_keep_first(&writer->error, error_no_memory());
	return 0;
}

static inline void put(struct writer *writer, uint64_t value)
{
	buffer_varint(&writer->body, value);
}

static inline void put_bytes(struct writer *writer, const void *bytes, size_t size)
{
	put(writer, size);
	buffer_append(&writer->body, bytes, size);
}

static inline void put_string(struct writer *writer, const char *string)
{
	const size_t length = strlen(string);

	put_bytes(writer, string, MIN(length, STRING_MAX_BYTES));
}

static inline void put_domain(struct writer *writer, uint32_t domain)
{
	const struct map *ids = &writer->tables.domain_ids;

	put(writer, ids->len ? map_get(ids, domain) : domain);
}

/* Moves the body into a record. The caller appends the tail's bytes. */
static inline void end_record(struct writer *writer, enum record_type type, size_t tail,
			      struct buffer *to)
{
	buffer_varint(to, type);
	buffer_varint(to, writer->body.len + tail);
	buffer_append(to, writer->body.data, writer->body.len);
	to->failed |= writer->body.failed;
	writer->body.len = 0;
}

void writer_flush_if_full(struct writer *writer);
