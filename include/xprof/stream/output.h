/*
 * A file that a command writes. It is written aside and takes its name only when published, so
 * that a command that fails leaves everything as it was. It never replaces a binary, perf's data,
 * or a file that another xprof is writing.
 */
#pragma once

#include <stdio.h>

#include <xprof/base/error.h>

/* As the path of a recording. */
#define STANDARD_OUTPUT "-"

enum output_kind {
	OUTPUT_REPORT,	  /* follows links, and replaces anything but a recording, in its mode */
	OUTPUT_RECORDING, /* private; a file that has the name becomes PATH.old, unless an archive
			   */
	OUTPUT_ARCHIVE,	  /* the same, and so does an archive */
	OUTPUT_NEW,	  /* private; replaces nothing */
};

/* All zeroes needs no deinit, but allows it. */
struct output {
	int fd;
	FILE *stream; /* over fd, for a report */
	enum output_kind kind;
	const char *path;
	void (*tell_user)(const char *line);
	char *target;	/* the path, with its links followed */
	char *draft;	/* its name until it is published, where it needs one */
	char *spare;	/* where the earlier PATH.old waits until the run is known to be good */
	bool is_direct; /* a device, a FIFO or an inherited descriptor: written as it is */
	bool in_place;	/* a new file could not stand in for the target, so that is rewritten */
	bool published;
};

/* The path must outlive it. Call deinit either way. */
MUST_CHECK struct error *output_init(struct output *output, const char *path, enum output_kind kind,
				     void (*tell_user)(const char *line));

/* Refuses an output that would replace this file. input may be NULL. */
MUST_CHECK struct error *output_check_input(const char *path, enum output_kind kind,
					    const char *input);

/* Refuses a path that output_init would, but touches nothing. */
MUST_CHECK struct error *output_check(const char *path, enum output_kind kind);

/* Gives it its name early, so that it can be read while it grows. */
MUST_CHECK struct error *output_publish(struct output *output);

/*
 * Publishes it, or restores it if it has lost its name since. No error means that the path holds
 * what was written. A run that failed deletes no earlier recording.
 */
MUST_CHECK struct error *output_finish(struct output *output, bool run_failed);

/* Refuses a finished recording that something else has cut or written over. */
MUST_CHECK struct error *output_verify_recording(const struct output *output);

/* Of the recordings of three runs in a row: whether the first would go because of a failed one. */
bool recording_must_stay(const char *first, const char *second, const char *third,
			 bool third_failed);

void output_deinit(struct output *output);
