/*
 * opcontrol's recorder in the background. It holds a lock on the state file for as long as it
 * lives, so the kernel says which process it is: no pid is stored, and none can go stale.
 */
#pragma once

#include <xprof/recorder/recorder.h>

#include "session.h"

#define STATE_FILE "xprof.state"
#define LOG_FILE "oprofiled.log"

struct daemon {
	struct session_dir dir;
	int state, log, current;
	off_t log_from, log_to; /* what the recorder wrote there during the latest daemon_run */
};

#define DAEMON_NONE                                                            \
	{                                                                      \
		.dir = SESSION_DIR_NONE, .state = -1, .log = -1, .current = -1 \
	}

/* Waits for other opcontrols to finish with the folder. Call deinit either way. */
MUST_CHECK struct error *daemon_init(struct daemon *daemon, const char *session_dir);
void daemon_deinit(struct daemon *daemon);

/* 0 if none runs; negative if it runs in a namespace that hides its pid. */
pid_t daemon_pid(const struct daemon *daemon);

/* It only reads, and makes nothing there. */
bool daemon_runs_in(const char *session_dir);

/*
 * Runs a recorder in the background until it has begun, or if its sink is a file, until it ends.
 * *was_refused says that the error is the recorder's own, so that other options may work.
 */
MUST_CHECK struct error *daemon_run(struct daemon *daemon, const struct recorder_options *options,
				    bool *was_refused);

/* Copies the recorder's messages during daemon_run to standard error. The next two do so anyway. */
void daemon_show_start(const struct daemon *daemon);

/* Has all samples up to now put in finished segments, of which *last is the newest's number. */
MUST_CHECK struct error *daemon_cut(struct daemon *daemon, uint64_t *last);

/* Returns once the recording is complete. */
MUST_CHECK struct error *daemon_stop(struct daemon *daemon);
