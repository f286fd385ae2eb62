/*
 * A folder of segments, each a recording of its own. Their names tell their order and their times,
 * in UTC, so that a reader opens only those that it needs:
 *
 *	xprof-000041-20260105T030000Z-20260105T031000Z.data
 *	xprof-000042-20260105T031000Z.data	(being written, or never finished)
 */
#pragma once

#include <xprof/base/error.h>
#include <xprof/base/vec.h>

struct segment_file {
	char name[80];
	uint64_t number;
	uint64_t start, end; /* all its samples lie between these, in nanoseconds since 1970 */
	uint64_t size;
	bool finished;
	bool is_packed; /* something has compressed it, and added to its name */
};

typedef VEC(struct segment_file) segment_file_vec;
void segment_file_vec_deinit(segment_file_vec *segments);

/* Sets the name from the other fields. */
void segment_file_name(struct segment_file *segment);

/* The regular files with such names, oldest first. It opens none of them. */
MUST_CHECK struct error *segments_list(int folder, segment_file_vec *segments);

/* With those that were compressed, and are no longer there as they were. Only for reading. */
MUST_CHECK struct error *segments_list_readable(int folder, segment_file_vec *segments);

/* Whether it is a recording, or empty. A file that only has such a name must not be deleted. */
bool segment_is_own(int folder, const struct segment_file *segment);

/*
 * A file of this name lies beside a segment until --on-rotate has succeeded for it. In it, xprof
 * push lists the parts that it has sent.
 */
struct segment_mark {
	char name[128];
};

struct segment_mark segment_mark_of(const char *name);

/* Opens the mark of the segment at that path, to read and append; -1 if it has none. */
int segment_open_mark(const char *path);
