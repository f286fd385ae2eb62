/* Files from the servers in DEBUGINFOD_URLS. */
#pragma once

#include <xprof/symbolize/symbolizer.h>

#include "debug/search.h"

/* All zeroes is a new one. */
struct debuginfod {
	download_progress *progress; /* may be NULL */
	struct error *failure;	     /* why it stopped asking a server */
	bool has_given_up;
	struct debuginfod_session *client;
};

enum download {
	DOWNLOAD_DEBUG_FILE,
	DOWNLOAD_BINARY,
};

/* If a server has a file with that build id, it replaces *found. name is for the progress. */
bool debuginfod_fetch(struct debuginfod *debuginfod, enum download what, const struct build_id *id,
		      const char *name, struct found_file *found);

void debuginfod_deinit(struct debuginfod *debuginfod);
