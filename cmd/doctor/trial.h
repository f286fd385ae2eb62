/* A short recording in memory, made by a child process. */
#pragma once

#include <xprof/recorder/child.h>
#include <xprof/stream/reader.h>

struct trial_plan {
	const char *event; /* NULL for the default */
	struct recorder_options options;
	uint64_t deadline; /* by the monotonic clock; 0 for none */

	/* If set, it is called before the recorder begins, ten times a second, and after its end.
	 */
	void (*watch)(void *context);
	void *context;
};

struct trial_reader {
	struct error *(*take_part)(void *context, const struct part *part);
	void (*take_batch)(void *context, const struct part *part, const struct batch *batch);
	void *context;
};

MUST_CHECK struct error *trial_record(const struct trial_plan *plan, struct memory_segment *out);
MUST_CHECK struct error *trial_read(const struct memory_segment *recording,
				    struct trial_reader taker);
