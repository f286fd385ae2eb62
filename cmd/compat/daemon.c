/* Starts, finds, signals and stops opcontrol's recorder. */
#include "daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <xprof/base/io.h>
#include <xprof/recorder/child.h>

#include "cmd.h"
#include "settings.h"

/* Red Hat 8's headers lack it. Before Linux 5.3 the call fails, and the pid is used. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define PROCESS_NAME "xprof-oprofiled"
#define POLL_INTERVAL (5 * NS_PER_MS)
#define TIMEOUT (90 * NS_PER_S)
#define DRAIN_DELAY (250 * NS_PER_MS) /* longer than a sample waits in a source's buffer */
#define LOG_MAX_BYTES (1 << 20)

/* Bytes of the state file. */
enum lock_byte {
	LOCK_OF_RECORDER,
	LOCK_OF_CONTROL,
};

static struct flock lock_of(enum lock_byte byte)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
}

struct error *daemon_init(struct daemon *daemon, const char *session_dir)
{
	struct flock lock = lock_of(LOCK_OF_CONTROL);

	TRY(session_dir_init(&daemon->dir, session_dir));

	struct error *error =
		open_own(daemon->dir.top, STATE_FILE, O_RDWR | O_CREAT, &daemon->state)
			?: open_own(daemon->dir.samples, LOG_FILE, O_RDWR | O_CREAT | O_APPEND,
				    &daemon->log);

	if (!error && fcntl(daemon->state, F_SETLKW, &lock) < 0)
		error = error_system(errno, "cannot lock " STATE_FILE);
	if (error && error->errnum)
		error = error_advise(error, "run as root, or give another --session-dir");
	if (error)
		return error_wrap(error, "%s", daemon->dir.path);
	return session_open(&daemon->dir, CURRENT_SESSION, &daemon->current);
}

void daemon_deinit(struct daemon *daemon)
{
	session_dir_deinit(&daemon->dir);
	close_fd(&daemon->state);
	close_fd(&daemon->log);
	close_fd(&daemon->current);
}

pid_t daemon_pid(const struct daemon *daemon)
{
	struct flock lock = lock_of(LOCK_OF_RECORDER);

	if (fcntl(daemon->state, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
		return 0;
	return lock.l_type == F_WRLCK && lock.l_pid > 0 ? lock.l_pid : -1;
}

bool daemon_runs_in(const char *session_dir)
{
	CLEANUP(daemon_deinit) struct daemon daemon = DAEMON_NONE;

	daemon.dir.top = open(session_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	AUTO_ERROR struct error *error =
		open_own(daemon.dir.top, STATE_FILE, O_RDONLY, &daemon.state);

	return !error && daemon_pid(&daemon);
}

static bool has_recorders_name(pid_t pid)
{
	char path[32], name[32];

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	return read_line(path, name, sizeof(name)) && strcmp(name, PROCESS_NAME) == 0;
}

/* The descriptor is opened between two tests of the lock, so it cannot be a successor's. */
static struct error *send_signal(const struct daemon *daemon, int number)
{
	const pid_t pid = daemon_pid(daemon);
	AUTO_CLOSE int process = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	const bool is_ours = pid > 0 && has_recorders_name(pid);

	if (!pid || daemon_pid(daemon) != pid)
		return NULL;
	if (!is_ours)
		return error_new("%s/" STATE_FILE " is locked by a process that is no recorder, or "
				 "is in another namespace; it was left alone",
				 daemon->dir.path);

	const long result = process < 0 ? kill(pid, number)
					: syscall(SYS_pidfd_send_signal, process, number, NULL, 0);

	return result < 0 && errno != ESRCH
		       ? error_system(errno, "cannot signal the recorder, process %d", pid)
		       : NULL;
}

/* The log is shared with the recorder, which appends to it, so its offset is not used. */
static void show_log(const struct daemon *daemon, off_t from, off_t to)
{
	const off_t size = MIN(to - from, LOG_MAX_BYTES);
	AUTO_FREE char *text = size > 0 ? malloc((size_t)size) : NULL;
	size_t got = 0;

	if (!text)
		return;
	error_destroy(read_at(daemon->log, (uint64_t)from, text, (size_t)size, &got));
	fwrite(text, 1, got, stderr);
}

void daemon_show_start(const struct daemon *daemon)
{
	show_log(daemon, daemon->log_from, daemon->log_to);
}

static off_t log_size(const struct daemon *daemon)
{
	struct stat status;

	return fstat(daemon->log, &status) < 0 ? 0 : status.st_size;
}

/* It keeps none of the caller's descriptors, or a script's $(opcontrol --start) would never end. */
static struct error *detach(void *context)
{
	const struct daemon *daemon = context;
	const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	setsid();
	prctl(PR_SET_NAME, PROCESS_NAME);
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	dup2(daemon->log, STDERR_FILENO);
	close_other_fds(&daemon->state, 1);
	return chdir("/") < 0 ? error_system(errno, "cannot start the recorder") : NULL;
}

static struct error *detach_and_lock(void *context)
{
	const struct daemon *daemon = context;
	struct flock lock = lock_of(LOCK_OF_RECORDER);

	TRY(detach(context));
	if (fcntl(daemon->state, F_SETLK, &lock) < 0)
		return error_system(errno, "cannot start the recorder");
	return NULL;
}

struct error *daemon_run(struct daemon *daemon, const struct recorder_options *options,
			 bool *was_refused)
{
	CLEANUP(recorder_child_deinit) struct recorder_child child = { 0 };
	const bool stays = options->sink.kind == SINK_FOLDER;
	const uint64_t before = session_newest(daemon->current);
	const uint64_t end = monotonic_ns() + TIMEOUT;
	struct recorder_result result;

	*was_refused = false;
	daemon->log_from = daemon->log_to = log_size(daemon);
	TRY(recorder_child_start(&child, options, stays ? detach_and_lock : detach, daemon));
	while (!recorder_child_has_ended(&child) &&
	       !(stays && session_newest(daemon->current) > before)) {
		if (monotonic_ns() > end) {
			kill(child.pid, SIGTERM);
			return error_new("the recorder did not begin; see %s/samples/" LOG_FILE,
					 daemon->dir.path);
		}
		sleep_ns(POLL_INTERVAL);
	}
	daemon->log_to = log_size(daemon);
	if (child.pid)
		return NULL;

	AUTO_ERROR struct error *error = recorder_child_wait(&child, &result);

	*was_refused = result.status == RECORDER_NOT_STARTED || result.status == RECORDER_FAILED;
	if (error && result.status != RECORDER_FAILED) {
		char line[1024];

		SET_TEXT(line, error->message);
		dprintf(daemon->log, "xprof: %s\n", make_printable(line));
		return TAKE(error);
	}
	if (stays || result.status != RECORDER_FINISHED)
		return error_new("the recorder ended as it began; see %s/samples/" LOG_FILE,
				 daemon->dir.path);
	return NULL;
}

static struct error *gave_up(const struct daemon *daemon)
{
	return error_new("the recorder, process %d, does not answer; check the disk, and "
			 "%s/samples/" LOG_FILE,
			 daemon_pid(daemon), daemon->dir.path);
}

static bool is_open(const struct daemon *daemon, uint64_t number)
{
	CLEANUP(segment_file_vec_deinit) segment_file_vec segments = { 0 };
	bool is_finished = !number;

	/* A listing can miss a file that is being renamed, so its absence proves nothing. */
	error_destroy(segments_list(daemon->current, &segments));
	vec_each(segment, &segments)
		is_finished |= segment->number > number ||
			       (segment->number == number && segment->finished);
	return !is_finished;
}

/* It does not wait for the next segment: on a full disk there is none until a --reset. */
struct error *daemon_cut(struct daemon *daemon, uint64_t *last)
{
	const uint64_t end = monotonic_ns() + TIMEOUT;
	const off_t from = log_size(daemon);

	sleep_ns(DRAIN_DELAY);
	*last = session_newest(daemon->current);
	TRY(send_signal(daemon, SIGHUP));
	while (is_open(daemon, *last) && daemon_pid(daemon)) {
		if (monotonic_ns() > end)
			return gave_up(daemon);
		sleep_ns(POLL_INTERVAL);
	}
	show_log(daemon, from, log_size(daemon));
	return NULL;
}

struct error *daemon_stop(struct daemon *daemon)
{
	const uint64_t end = monotonic_ns() + TIMEOUT;
	const off_t from = log_size(daemon);

	TRY(send_signal(daemon, SIGTERM));
	TRY(send_signal(daemon, SIGCONT));
	while (daemon_pid(daemon)) {
		if (monotonic_ns() > end)
			return gave_up(daemon);
		sleep_ns(POLL_INTERVAL);
	}
	show_log(daemon, from, log_size(daemon));
	return NULL;
}
