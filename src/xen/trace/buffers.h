/* Reads Xen's trace buffers, one for each physical CPU, as a single run in the order of time. */
#pragma once

#include <xprof/base/vec.h>

#include "handles.h"

struct trace_record {
	uint64_t tsc; /* if it has none, that of the last on its CPU which had */
	uint32_t cpu;
	uint32_t event;
	uint32_t words[7]; /* those that it lacks are 0 */
};

struct trace_buffer {
	struct t_buf *header; /* NULL: that CPU has none */
	uint32_t size;	      /* of the records' part */
	uint32_t position, end;
	struct trace_record next;
};

struct trace_buffers {
	VEC(struct trace_buffer) cpus;
	u32_vec heap; /* the CPUs that have a next record, the earliest first */
	size_t pages;
};

/* Xen must have allocated them. */
MUST_CHECK struct error *trace_buffers_map(struct trace_buffers *buffers,
					   const struct xen_handles *handles);
void trace_buffers_unmap(struct trace_buffers *buffers, const struct xen_handles *handles);

/* Returns whether they held anything. */
bool trace_buffers_discard(struct trace_buffers *buffers);

/*
 * Begins a pass over what they hold now. Returns whether one is full, and so may have dropped
 * records that Xen will own up to only later.
 */
bool trace_buffers_begin(struct trace_buffers *buffers);

/* False at the end of the pass. */
bool trace_buffers_next(struct trace_buffers *buffers, struct trace_record *record);
