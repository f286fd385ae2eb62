/* The queue of segments for --on-rotate, its marks and its retries. */
#include "hook.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <xprof/base/buffer.h>
#include <xprof/stream/hook_command.h>
#include <xprof/stream/segments.h>

#define MAX_WAITING 10000
/* A store may refuse a segment for good, and after an outage there are hundreds of those. */
#define EAGER_RETRIES 3
#define ROUNDS_FOR_A_LATE_RETRY 32

static uint64_t number_in(const char *name)
{
	return strtoull(name + strcspn(name, "0123456789"), NULL, 10);
}

bool hook_is_pending(const struct hook *hook, const char *name)
{
	return faccessat(hook->folder, segment_mark_of(name).name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void drop(struct hook *hook, size_t index)
{
	char **paths = hook->paths.data;

	hook->retries -= index < hook->retries;
	free(paths[index]);
	memmove(paths + index, paths + index + 1, (--hook->paths.len - index) * sizeof(*paths));
}

static void enqueue(struct hook *hook, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", hook->options->sink.path, name) < 0)
		path = NULL;
	if (!path || hook->paths.len >= MAX_WAITING || !vec_push(&hook->paths, path)) {
		hook->has_failed = true;
		free(path);
	}
}

void hook_add(struct hook *hook, const char *name)
{
	if (!hook->options->sink.hook)
		return;

	AUTO_CLOSE int mark = openat(hook->folder, segment_mark_of(name).name,
				     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (mark < 0 && errno != EEXIST)
		sink_tell(hook->options, "%s may be deleted even if --on-rotate fails: %s", name,
			  strerror(errno));
	enqueue(hook, name);
}

void hook_add_unshipped(struct hook *hook)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };

	if (!hook->options->sink.hook)
		return;
	hook->has_failed = hook->works = false;
	error_destroy(segments_list(hook->folder, &segments));
	hook->rounds++;
	vec_each(segment, &segments) {
		if (!segment->finished || !hook_is_pending(hook, segment->name))
			continue;
		if (map_get(&hook->failed_retries, segment->number) < EAGER_RETRIES ||
		    (hook->rounds + segment->number) % ROUNDS_FOR_A_LATE_RETRY == 0)
			enqueue(hook, segment->name);
		else
			hook->has_failed = true;
	}
	hook->retries = hook->paths.len;
}

/* In a group of its own, so that the Ctrl-C which ends a recording does not end its shipping. */
static int spawn(struct hook *hook)
{
	AUTO_BUFFER struct buffer script = { 0 };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	hook_command_append(&script, hook->options->sink.hook);

	const char *argv[] = {
		"sh", "-c", buffer_string(&script), "sh", hook->paths.data[0], NULL
	};

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETPGROUP);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

	int errnum = posix_spawn(&hook->pid, "/bin/sh", &actions, &attributes, (char *const *)argv,
				 environ);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return errnum;
}

static void unmark(struct hook *hook, const char *name)
{
	unlinkat(hook->folder, segment_mark_of(name).name, 0);
	map_remove(&hook->failed_retries, number_in(name));
}

static void collect(struct hook *hook, int status)
{
	const char *name = basename(hook->paths.data[0]);
	const uint64_t number = number_in(name);

	if (status)
		sink_tell(hook->options,
			  "--on-rotate failed (%s %d) for %s, which stays where it is",
			  WIFSIGNALED(status) ? "signal" : "status",
			  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
			  hook->paths.data[0]);
	if (!status || faccessat(hook->folder, name, F_OK, 0) < 0)
		unmark(hook, name);
	else if (hook->retries)
		(void)!map_put(&hook->failed_retries, number,
			       map_get(&hook->failed_retries, number) + 1);
	hook->has_failed |= status != 0;
	if (!hook->retries)
		hook->works = !status;
	hook->pid = 0;
	drop(hook, 0);
}

void hook_advance(struct hook *hook)
{
	int status = 0;

	if (hook->pid) {
		if (waitpid(hook->pid, &status, WNOHANG) == 0)
			return;
		collect(hook, status);
	}

	/* Only a new segment's success starts a round, so one that always fails causes no loop. */
	if (!hook->paths.len && hook->has_failed && hook->works)
		hook_add_unshipped(hook);
	for (int errnum; hook->paths.len && (errnum = spawn(hook)); drop(hook, 0)) {
		hook->pid = 0;
		hook->has_failed = true;
		hook->works = false;
		sink_tell(hook->options, "--on-rotate cannot be started for %s: %s",
			  hook->paths.data[0], strerror(errnum));
	}
}

bool hook_is_running_on(const struct hook *hook, const char *name)
{
	return hook->pid && strcmp(basename(hook->paths.data[0]), name) == 0;
}

void hook_forget(struct hook *hook, const char *name)
{
	unmark(hook, name);
	for (size_t i = 0; i < hook->paths.len; i++)
		if (strcmp(basename(hook->paths.data[i]), name) == 0)
			drop(hook, i);
}

void hook_deinit(struct hook *hook)
{
	for (size_t i = hook->pid != 0; i < hook->paths.len; i++)
		sink_tell(hook->options,
			  "--on-rotate has not been given %s, and gets it at the next start",
			  hook->paths.data[i]);
	string_vec_deinit(&hook->paths);
	map_deinit(&hook->failed_retries);
}
