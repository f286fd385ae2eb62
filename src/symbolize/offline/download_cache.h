/* The cache of debuginfod's clients, which gdb and perf share: FOLDER/BUILD-ID/KIND. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/error.h>

/* Appends the cache's folder. */
MUST_CHECK struct error *download_cache_find(struct buffer *folder);

enum cached {
	CACHED_NOTHING,
	CACHED_FILE,
	CACHED_MISS, /* the servers were asked a short while ago, and lacked it */
};

/* A miss is kept as an empty file. */
enum cached download_cache_look(const char *folder, const char *path);

/* Deletes the downloads that have gone unused for longer than the cache's own setting. */
void download_cache_prune(const char *folder);
