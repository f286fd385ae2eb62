#include "hook.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <xprof/buffer.h>

#define MAX_WAITING 10000

void keeper_tell(const struct keeper_options *options, const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	options->tell_user(line);
}

static void drop(struct hook *hook, size_t index)
{
	char **paths = hook->paths.data;

	free(paths[index]);
	memmove(paths + index, paths + index + 1, (--hook->paths.len - index) * sizeof(*paths));
}

void hook_add(struct hook *hook, const char *name)
{
	const struct keeper_options *options = hook->options;
	char *path;

	if (!options->hook)
		return;
	if (asprintf(&path, "%s/%s", options->folder, name) < 0)
		path = NULL;
	if (!path || hook->paths.len >= MAX_WAITING || !vec_push(&hook->paths, path)) {
		keeper_tell(options, "--on-rotate is too far behind, and will not be given %s",
			    name);
		free(path);
	}
}

/* In a group of its own, so that the Ctrl-C which ends a recording does not end its shipping. */
static int spawn(struct hook *hook)
{
	AUTO_BUFFER struct buffer script = { 0 };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;

	buffer_printf(&script, "%s \"$1\"", hook->options->hook);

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

void hook_advance(struct hook *hook)
{
	int status = 0;

	if (hook->pid) {
		if (waitpid(hook->pid, &status, WNOHANG) == 0)
			return;
		if (status)
			keeper_tell(hook->options,
				    "--on-rotate failed (%s %d) for %s, which stays where it is",
				    WIFSIGNALED(status) ? "signal" : "status",
				    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
				    hook->paths.data[0]);
		hook->pid = 0;
		drop(hook, 0);
	}
	for (int errnum; hook->paths.len && (errnum = spawn(hook)); drop(hook, 0)) {
		hook->pid = 0;
		keeper_tell(hook->options, "--on-rotate cannot be started for %s: %s",
			    hook->paths.data[0], strerror(errnum));
	}
}

bool hook_withdraw(struct hook *hook, const char *name)
{
	for (size_t i = 0; i < hook->paths.len; i++) {
		if (strcmp(basename(hook->paths.data[i]), name) != 0)
			continue;
		if (i == 0 && hook->pid)
			return false;
		keeper_tell(hook->options, "%s is deleted before --on-rotate has had it; keep more",
			    name);
		drop(hook, i);
		break;
	}
	return true;
}

void hook_deinit(struct hook *hook)
{
	for (size_t i = hook->pid != 0; i < hook->paths.len; i++)
		keeper_tell(hook->options, "--on-rotate has not been given %s",
			    hook->paths.data[i]);
	string_vec_deinit(&hook->paths);
}
