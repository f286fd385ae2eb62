/*
 * Runs the host's scripts in dom0, any number at once, over one serial port. It is process 1, so
 * it also reaps what they leave behind. The host's side is channel.py.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS 128
#define MAX_SCRIPT (128 * 1024)
#define CHUNK 16384
#define STATUS_CANNOT_RUN 126

/* Keep in step with frames.py. */
enum kind {
	KIND_READY,
	KIND_RUN,
	KIND_SIGNAL,
	KIND_STDOUT,
	KIND_STDERR,
	KIND_EXIT
};

struct header {
	uint32_t kind;
	uint32_t job;
	uint32_t length;
};

/* Pipes outlive the script, so that what it left running does not die of SIGPIPE. */
struct job {
	uint32_t number;
	pid_t pid;
	int pipes[2];
};

static struct job jobs[MAX_JOBS];
static int port;

static void send_frame(uint32_t kind, uint32_t job, const char *data, size_t length)
{
	/* One write, because each costs a round trip to QEMU. */
	static struct {
		struct header header;
		char data[CHUNK];
	} frame;
	const char *next = (const char *)&frame;
	const char *end = next + sizeof(frame.header) + length;

	frame.header = (struct header){ kind, job, (uint32_t)length };
	memcpy(frame.data, data, length);
	while (next < end) {
		ssize_t done = write(port, next, (size_t)(end - next));

		if (done < 0)
			err(1, "write to the host");
		next += done;
	}
}

static void send_exit(uint32_t job, int status)
{
	char text[16];

	send_frame(KIND_EXIT, job, text, (size_t)snprintf(text, sizeof(text), "%d", status));
}

static void receive(void *buffer, size_t length)
{
	for (size_t have = 0; have < length;) {
		ssize_t done = read(port, (char *)buffer + have, length - have);

		if (done <= 0)
			err(1, "read from the host");
		have += (size_t)done;
	}
}

/* Returns 0 or an errno value. */
static int spawn(struct job *job, char *script)
{
	char *argv[] = { "sh", "-c", script, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int ends[2][2];
	sigset_t none;
	int error;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	for (int i = 0; i < 2; i++) {
		if (pipe2(ends[i], O_CLOEXEC))
			err(1, "pipe");
		posix_spawn_file_actions_adddup2(&actions, ends[i][1], STDOUT_FILENO + i);
		job->pipes[i] = ends[i][0];
	}
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	error = posix_spawn(&job->pid, "/bin/sh", &actions, &attributes, argv, environ);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[0][1]);
	close(ends[1][1]);
	return error;
}

static void start_job(uint32_t number, char *script)
{
	int error = EAGAIN;
	char text[128];

	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		if (job->pid || job->pipes[0] >= 0 || job->pipes[1] >= 0)
			continue;
		job->number = number;
		error = spawn(job, script);
		if (!error)
			return;
		break;
	}
	snprintf(text, sizeof(text), "lab: cannot start the script: %s\n", strerror(error));
	send_frame(KIND_STDERR, number, text, strlen(text));
	send_exit(number, STATUS_CANNOT_RUN);
}

static void serve_request(void)
{
	static char data[MAX_SCRIPT];
	struct header header;

	receive(&header, sizeof(header));
	if (header.length >= sizeof(data))
		errx(1, "the host's message is too long");
	receive(data, header.length);
	data[header.length] = '\0';

	if (header.kind == KIND_RUN) {
		start_job(header.job, data);
		return;
	}
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		if (job->pid && job->number == header.job)
			kill(-job->pid, (int)strtol(data, NULL, 10));
	}
}

/* Returns the number of bytes passed on, and closes the pipe at its end. */
static int forward(struct job *job, int stream)
{
	char data[CHUNK];
	ssize_t length = read(job->pipes[stream], data, sizeof(data));

	if (length <= 0) {
		close(job->pipes[stream]);
		job->pipes[stream] = -1;
		return 0;
	}
	send_frame(stream ? KIND_STDERR : KIND_STDOUT, job->number, data, (size_t)length);
	return (int)length;
}

static void finish_job(struct job *job, int status)
{
	/* Only what is there now: a process left in the background might write for ever. */
	for (int stream = 0; stream < 2; stream++) {
		int pending = 0;

		ioctl(job->pipes[stream], FIONREAD, &pending);
		while (pending > 0 && job->pipes[stream] >= 0)
			pending -= forward(job, stream);
	}
	send_exit(job->number, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	job->pid = 0;
}

static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		err(1, "read a signal");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
			if (job->pid == pid)
				finish_job(job, status);
		}
	}
}

static void serve_events(int signals)
{
	enum {
		PIPES = 2 * MAX_JOBS,
		SIGNALS = PIPES,
		PORT,
		COUNT
	};
	struct pollfd fds[COUNT];

	for (int i = 0; i < PIPES; i++)
		fds[i] = (struct pollfd){ .fd = jobs[i / 2].pipes[i % 2], .events = POLLIN };
	fds[SIGNALS] = (struct pollfd){ .fd = signals, .events = POLLIN };
	fds[PORT] = (struct pollfd){ .fd = port, .events = POLLIN };
	if (poll(fds, COUNT, -1) < 0)
		return;

	for (int i = 0; i < PIPES; i++) {
		if (fds[i].revents)
			forward(&jobs[i / 2], i % 2);
	}
	if (fds[SIGNALS].revents)
		reap(signals);
	if (fds[PORT].revents)
		serve_request();
}

int main(int argc, char **argv)
{
	sigset_t children;
	int signals;

	if (argc != 2)
		errx(2, "usage: agent PORT");
	port = open(argv[1], O_RDWR | O_CLOEXEC);
	if (port < 0)
		err(1, "%s", argv[1]);

	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	signals = signalfd(-1, &children, SFD_CLOEXEC);
	if (signals < 0)
		err(1, "signalfd");

	for (int i = 0; i < MAX_JOBS; i++)
		jobs[i].pipes[0] = jobs[i].pipes[1] = -1;
	send_frame(KIND_READY, 0, "", 0);
	for (;;)
		serve_events(signals);
}
