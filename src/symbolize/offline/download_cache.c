/* Finds debuginfod's cache and keeps it small, by the rules of debuginfod-client-config(7). */
#include "download_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

#define MISS_SECONDS 600
#define UNUSED_SECONDS (7 * INT64_C(86400))

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

struct error *download_cache_find(struct buffer *folder)
{
	const char *given = variable("DEBUGINFOD_CACHE_PATH"), *home = variable("HOME");
	const char *caches = variable("XDG_CACHE_HOME");
	char old[PATH_MAX];

	snprintf(old, sizeof(old), "%s/.debuginfod_client_cache", home ?: "");
	if (given || (home && access(old, F_OK) == 0))
		buffer_printf(folder, "%s", given ?: old);
	else if (caches || home)
		buffer_printf(folder, "%s%s/debuginfod_client", caches ?: home,
			      caches ? "" : "/.cache");
	else
		return error_new("debuginfod has no folder for its files; set HOME or "
				 "DEBUGINFOD_CACHE_PATH");
	TRY_ALLOC(!folder->failed);
	return NULL;
}

static int64_t setting(const char *folder, const char *name, int64_t fallback)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return read_number(path, fallback);
}

enum cached download_cache_look(const char *folder, const char *path)
{
	const struct timespec used_now[] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };
	struct stat status;

	if (stat(path, &status) < 0)
		return CACHED_NOTHING;
	if (!status.st_size)
		return time(NULL) - status.st_mtime < setting(folder, "cache_miss_s", MISS_SECONDS)
			       ? CACHED_MISS
			       : CACHED_NOTHING;
	utimensat(AT_FDCWD, path, used_now, 0);
	return CACHED_FILE;
}

static void prune_build(int cache, const char *id, int64_t unused_limit)
{
	static const char *const kinds[] = { "debuginfo", "executable" };
	AUTO_CLOSE int build = openat(cache, id, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		if (fstatat(build, kinds[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    time(NULL) - MAX(status.st_atime, status.st_mtime) > unused_limit &&
		    unlinkat(build, kinds[i], 0) == 0)
			unlinkat(cache, id, AT_REMOVEDIR);
}

void download_cache_prune(const char *folder)
{
	const int64_t unused_limit = setting(folder, "max_unused_age_s", UNUSED_SECONDS);
	DIR *cache = opendir(folder);

	if (!cache)
		return;
	for (const struct dirent *entry; (entry = readdir(cache));)
		if (!entry->d_name[strspn(entry->d_name, "0123456789abcdef")])
			prune_build(dirfd(cache), entry->d_name, unused_limit);
	closedir(cache);
}
