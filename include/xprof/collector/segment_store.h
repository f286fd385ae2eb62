/*
 * Keeps a folder of segments for the resolver, which can create nothing: it makes them, names the
 * finished ones, hands those to a hook, and deletes the oldest. It has a thread of its own.
 */
#pragma once

#include <xprof/base/error.h>

struct segment_store_options {
	const char *folder;
	uint64_t keep_bytes; /* 0: no limit, as for the next */
	uint64_t keep_ns;
	const char *hook; /* a shell command, or NULL */
	void (*tell_user)(const char *line);
};

/* A segment is ended once it has this share of keep_bytes, and room is kept free for it. */
#define SEGMENTS_IN_LIMIT 8

struct segment_store;

/* Makes the folder if need be, and locks it. *link is the resolver's end. */
MUST_CHECK struct error *segment_store_create(const struct segment_store_options *options,
					      struct segment_store **out, int *link);
MUST_CHECK struct error *segment_store_start(struct segment_store *segment_store);

/*
 * Waits a while for hooks that are running or due, and destroys the segment store. It is an error
 * if segments of this run went with the folder.
 */
MUST_CHECK struct error *segment_store_finish(struct segment_store *segment_store);

/* The resolver's calls. Times are those of the wall clock, and bound the segment's samples. */
MUST_CHECK struct error *segment_store_begin_segment(int link, uint64_t time, int *fd);
MUST_CHECK struct error *segment_store_end_segment(int link, uint64_t start, uint64_t end,
						   bool has_data);
