/* Forks a recorder, and brings back its result and its segments. */
#include <xprof/recorder/child.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "shared_memory.h"

struct child_outcome {
	struct recorder_result result;
	struct packed_error error;
};

struct error *recorder_child_start(struct recorder_child *child,
				   const struct recorder_options *options,
				   struct error *(*prepare)(void *context), void *context)
{
	struct recorder_options own = *options;
	struct child_outcome *outcome = shared_memory_map(sizeof(*outcome));
	int ends[2] = { -1, -1 };

	*child = (struct recorder_child){ .segments = -1, .outcome = outcome };
	TRY_ALLOC(outcome);
	outcome->result.status = RECORDER_NOT_STARTED;
	if (own.sink.kind == SINK_MEMORY) {
		if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
			return error_system(errno, "cannot start the recorder");
		own.sink.path = "the recording in memory";
	}

	AUTO_CLOSE int theirs = ends[1];

	own.sink.socket = theirs;
	child->segments = ends[0];

	/* If SIGCHLD was inherited as ignored, there would be nothing to wait for. */
	signal(SIGCHLD, SIG_DFL);

	const pid_t pid = fork();

	if (pid < 0)
		return error_system(errno, "cannot start the recorder");
	child->pid = pid;
	if (pid)
		return NULL;
	close_fd(&child->segments);
	outcome->error = error_pack(prepare(context) ?: recorder_run(&own, &outcome->result));
	_exit(EXIT_SUCCESS);
}

static bool collect(struct recorder_child *child, int flags)
{
	if (child->pid && TEMP_FAILURE_RETRY(waitpid(child->pid, &child->wait_status, flags)))
		child->pid = 0;
	return !child->pid;
}

bool recorder_child_has_ended(struct recorder_child *child)
{
	return collect(child, WNOHANG);
}

struct error *recorder_child_wait(struct recorder_child *child, struct recorder_result *result)
{
	collect(child, 0);
	if (!child->wait_status) {
		*result = child->outcome->result;
		return error_unpack(&child->outcome->error);
	}
	*result = (struct recorder_result){ .status = RECORDER_KILLED };
	if (WIFSIGNALED(child->wait_status))
		return error_new("the recorder died (%s)", strsignal(WTERMSIG(child->wait_status)));
	return error_new("the recorder died (status %d)", WEXITSTATUS(child->wait_status));
}

void memory_segment_deinit(struct memory_segment *segment)
{
	if (*segment->path)
		close(segment->fd);
	*segment = (struct memory_segment){ 0 };
}

struct error *recorder_child_take_segment(struct recorder_child *child,
					  struct memory_segment *segment)
{
	char first;
	const ssize_t waiting = recv(child->segments, &first, 1, MSG_PEEK | MSG_DONTWAIT);

	if (waiting == 0)
		close_fd(&child->segments);
	if (waiting <= 0)
		return NULL;
	TRY(broker_receive(child->segments, &segment->fd));
	snprintf(segment->path, sizeof(segment->path), "/proc/self/fd/%d", segment->fd);
	return NULL;
}

void recorder_child_deinit(struct recorder_child *child)
{
	if (!child->outcome)
		return;
	close_fd(&child->segments);
	munmap(TAKE(child->outcome), sizeof(*child->outcome));
}
