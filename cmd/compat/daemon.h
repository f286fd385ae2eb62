/*
 * opcontrol's recorder in the background. It holds a lock on the state file for as long as it
 * lives, so the kernel says which process it is: no pid is stored, and none can go stale.
 */
#pragma once

#include "recording.h"
#include "session.h"

#define STATE_FILE "xprof.state"
#define LOG_FILE "oprofiled.log"

struct daemon {
	struct session_dir dir;
	int state, log, current;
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

/* Only looks, and makes nothing there. */
bool daemon_runs_in(const char *session_dir);

/*
 * Runs a recorder in the background, until it has begun; or if it does not rotate, until it ends.
 * What it says is appended to said. *succeeded is false if it failed, and then that says why.
 */
MUST_CHECK struct error *daemon_run(struct daemon *daemon, struct record_options *options,
				    struct buffer *said, bool *succeeded);

/* Has all samples up to now put in finished segments, of which *last is the newest's number. */
MUST_CHECK struct error *daemon_cut(struct daemon *daemon, struct buffer *said, uint64_t *last);

/* Returns once the recording is complete. */
MUST_CHECK struct error *daemon_stop(struct daemon *daemon, struct buffer *said);
