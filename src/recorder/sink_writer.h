/* The resolver's side of a sink: it decides when to flush, sync and begin a new segment. */
#pragma once

#include <xprof/recorder/recorder.h>
#include <xprof/symbolize/resolver.h>

struct sink_writer {
	const struct recorder_options *options;
	int output; /* the file, or the socket on which segments are asked for */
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
MUST_CHECK struct error *sink_writer_handle(struct sink_writer *sink,
					    const struct message *message);

/* Flushes, syncs and rotates when that is due. time is that of the messages. */
MUST_CHECK struct error *sink_writer_tick(struct sink_writer *sink, uint64_t time);

MUST_CHECK struct error *sink_writer_finish(struct sink_writer *sink, uint64_t time,
					    enum ending ending);
void sink_writer_deinit(struct sink_writer *sink);
