/*
 * Where a recording goes, as the collector sees it. The resolver can create nothing, so a sink
 * gives it the file, or a socket on which it asks for one segment after another.
 */
#pragma once

#include <xprof/recorder/recorder.h>

struct recorder_sink {
	const struct sink_ops *ops;
};

struct sink_ops {
	struct error *(*create)(const struct recorder_options *options, struct recorder_sink **out,
				int *fd);
	/* After the last fork, so that it may start a thread. May be NULL, as may the next. */
	struct error *(*start)(struct recorder_sink *sink);
	/* Sampling has started, and the right to write files is about to be dropped. */
	struct error *(*publish)(struct recorder_sink *sink);
	/* Also destroys it. A run that has failed deletes no earlier recording. */
	struct error *(*finish)(struct recorder_sink *sink, bool is_complete, bool run_failed);
};

extern const struct sink_ops file_sink, folder_sink, memory_sink;

/* *fd is for the resolver, and the caller's to close. Call finish whenever *out has been set. */
MUST_CHECK struct error *sink_create(const struct recorder_options *options,
				     struct recorder_sink **out, int *fd);

/* A segment is ended once it has this share of keep_bytes, and room is kept free for it. */
#define SEGMENTS_IN_LIMIT 8

/*
 * They travel as the broker's requests do. The address is the segment's start and the size its
 * length, by the wall clock.
 */
enum segment_request {
	SEGMENT_BEGIN, /* the reply has its descriptor */
	SEGMENT_END,
	SEGMENT_DISCARD, /* it has no data */
};

/* Formats a line for the options' tell_user. */
PRINTF(2) void sink_tell(const struct recorder_options *options, const char *format, ...);
