/* A request's inputs, each a recording or a folder of segments, and the time that they cover. */
#pragma once

#include <xprof/stream/segments.h>

#include "profile.h"

struct input {
	const char *path;
	int stand_in;		   /* -1 if it is read as it is */
	int folder;		   /* -1 for a file */
	segment_file_vec segments; /* those that are not empty, oldest first */
};

typedef VEC(struct input) input_vec;
void input_vec_deinit(input_vec *inputs);

/* Opens no recording. A folder without segments is an error. */
MUST_CHECK struct error *inputs_list(const struct report_request *request, input_vec *inputs);

/* Leaves one name of each file, whether it was given itself or in a folder. */
MUST_CHECK struct error *inputs_drop_repeats(input_vec *inputs);

/* Of an input that is no folder. */
MUST_CHECK struct error *input_open(const struct input *input, struct reader **out);

/* From the first start to the last end, as exactly as the filter's window depends on it. */
MUST_CHECK struct error *inputs_measure(const input_vec *inputs, const struct filter *filter,
					struct span *recorded);

/* By the segments' names, so up to a second too wide at each end. */
struct span folder_span(const struct input *input);

bool segment_overlaps(const struct segment_file *segment, struct span window);

/*
 * Follows a segment that was finished, and so renamed, since it was listed. The reader is NULL if
 * the list has it under its new name too. One that was deleted gives ENOENT.
 */
MUST_CHECK struct error *segment_open(const struct input *input, const struct segment_file *segment,
				      struct buffer *path, struct reader **out);

uint64_t batch_latest_time(const struct batch *batch, uint64_t latest);
