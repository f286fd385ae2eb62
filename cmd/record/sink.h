/* Where the resolver's output goes, and when: one file, or a run of segments. */
#pragma once

#include <xprof/symbolize/resolver.h>

#include "options.h"

struct sink {
	const struct record_options *options;
	int output; /* the file, or with rotation the link to the segment store */
	struct writer *writer;
	struct resolver *resolver;
	int segment;	      /* -1 if none is open */
	bool suspended;	      /* nothing can be written for now, so samples are only counted */
	uint64_t first, last; /* wall-clock times that bound this segment's samples */
	uint64_t next_flush, next_sync, next_rotation;
	uint64_t earlier_bytes, segments;
	u64_vec unwritten; /* by source: samples since the last flush that went through */
	u64_vec dropped;   /* by source: samples lost to the disk, that no segment tells of yet */
	bool begun, synced;
};

/* Takes every message, and passes it on to the resolver if it can be written. */
MUST_CHECK struct error *sink_handle(struct sink *sink, const struct message *message);

/* Flushes, syncs and rotates when that is due. time is that of the messages. */
MUST_CHECK struct error *sink_tick(struct sink *sink, uint64_t time);

MUST_CHECK struct error *sink_finish(struct sink *sink, uint64_t time, enum ending ending);
void sink_deinit(struct sink *sink);
