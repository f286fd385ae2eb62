/* A recorder in a child process, for a caller that keeps its own signals and privileges. */
#pragma once

#include <xprof/recorder/recorder.h>

struct recorder_child {
	pid_t pid;    /* 0 once it has been collected */
	int segments; /* with SINK_MEMORY, readable when one is waiting; otherwise -1 */
	int wait_status;
	struct child_outcome *outcome; /* shared with it; NULL before the start */
};

/*
 * The child first calls prepare, to set up its descriptors and session; an error from that is the
 * recorder's. Call deinit either way.
 */
MUST_CHECK struct error *recorder_child_start(struct recorder_child *child,
					      const struct recorder_options *options,
					      struct error *(*prepare)(void *context),
					      void *context);

/* It does not wait. */
bool recorder_child_has_ended(struct recorder_child *child);

/* Gives what recorder_run gave. */
MUST_CHECK struct error *recorder_child_wait(struct recorder_child *child,
					     struct recorder_result *result);

/* A finished segment: a recording of its own, in a memfd. All zeroes is none. */
struct memory_segment {
	int fd;
	char path[32]; /* that a reader can open */
};

void memory_segment_deinit(struct memory_segment *segment);

/* Takes the oldest, if one is waiting. If too many wait, samples are counted as lost. */
MUST_CHECK struct error *recorder_child_take_segment(struct recorder_child *child,
						     struct memory_segment *segment);

/* A child that still runs is left running. */
void recorder_child_deinit(struct recorder_child *child);
