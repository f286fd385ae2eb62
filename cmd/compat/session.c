/* Opens, locks and moves the sessions in a session folder. */
#include "session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>

static int open_below(int parent, const char *name)
{
	if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
		return -1;
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static struct error *advise(struct error *error)
{
	return error_advise(
		error, "%s",
		error->errnum == EACCES
			? "run as root, or give another --session-dir"
			: "it must be a folder and no link; give another --session-dir");
}

struct error *session_dir_init(struct session_dir *dir, const char *path)
{
	struct error *error = make_folders(path);
	char *current;

	if (error)
		return advise(error);
	dir->path = realpath(path, NULL);
	dir->top = dir->path ? open(dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (dir->top < 0)
		return advise(error_system(errno, "cannot use %s", path));
	dir->samples = open_below(dir->top, "samples");
	if (dir->samples < 0)
		return advise(error_system(errno, "cannot use %s/samples", path));
	TRY_ALLOC(asprintf(&current, "%s/samples/" CURRENT_SESSION, dir->path) >= 0);
	dir->current = current;
	return NULL;
}

void session_dir_deinit(struct session_dir *dir)
{
	free(TAKE(dir->path));
	free(TAKE(dir->current));
	close_fd(&dir->top);
	close_fd(&dir->samples);
}

struct error *session_open(const struct session_dir *dir, const char *name, int *folder)
{
	*folder = open_below(dir->samples, name);
	return *folder < 0
		       ? advise(error_system(errno, "cannot use %s/samples/%s", dir->path, name))
		       : NULL;
}

struct error *session_lock(const struct session_dir *dir, int folder)
{
	if (!lock_file(folder, LOCK_EX))
		return error_new("another profiler is recording into %s; stop it, or give "
				 "another --session-dir",
				 dir->path);
	return NULL;
}

uint64_t session_newest(int folder)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	uint64_t newest = 0;

	error_destroy(segments_list(folder, &segments));
	vec_each(segment, &segments)
		newest = segment->size ? segment->number : newest;
	return newest;
}

struct error *session_move(int from, int to, uint64_t last)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	TRY(segments_list(from, &segments));
	vec_each(segment, &segments) {
		if (segment->number > last)
			continue;
		if (to >= 0 && renameat(from, segment->name, to, segment->name) < 0)
			return error_system(errno, "cannot move %s", segment->name);
		if (to >= 0)
			continue;
		if (!segment_is_own(from, segment))
			return error_new(
				"%s is named like a recording, but is unreadable or is none; "
				"move it away",
				segment->name);
		if (unlinkat(from, segment->name, 0) < 0)
			return error_system(errno, "cannot delete %s", segment->name);
	}
	return NULL;
}
