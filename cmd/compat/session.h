/*
 * A session folder: DIR/samples/NAME is a folder of segments, and recording goes into "current".
 * Root works here, perhaps in another user's folder, so no link below DIR is followed, and nothing
 * but segments is moved or deleted.
 */
#pragma once

#include <xprof/base/error.h>
#include <xprof/stream/segments.h>

#define SYSTEM_SESSION_DIR "/var/lib/oprofile"
#define LOCAL_SESSION_DIR "oprofile_data"
#define CURRENT_SESSION "current"
#define ARCHIVE_SUFFIX ".archive"

struct session_dir {
	char *path;    /* absolute */
	char *current; /* the path of that session */
	int top, samples;
};

#define SESSION_DIR_NONE                 \
	{                                \
		.top = -1, .samples = -1 \
	}

/* Makes it if need be. Call deinit either way. */
MUST_CHECK struct error *session_dir_init(struct session_dir *dir, const char *path);
void session_dir_deinit(struct session_dir *dir);

/* Makes it if need be. */
MUST_CHECK struct error *session_open(const struct session_dir *dir, const char *name, int *folder);

/* Refuses a folder that a recorder writes into, and keeps recorders out while it is open. */
MUST_CHECK struct error *session_lock(const struct session_dir *dir, int folder);

/* The number of the newest segment that has data, or 0. */
uint64_t session_newest(int folder);

/* Moves the segments with numbers up to last; with a negative to, deletes them. */
MUST_CHECK struct error *session_move(int from, int to, uint64_t last);
