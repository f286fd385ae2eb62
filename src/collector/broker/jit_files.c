/* Opens a process's perf map or jitdump, if the owner and the dates show that it is its own. */
#include "jit_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#include "files.h"
#include "perf/tasks.h"

#define MAX_PROCESSES 4096
#define OPTIONS_MAX_BYTES (4U << 20)

static struct jit_process *find(const struct jit_processes *set, uint32_t pid)
{
	vec_each(process, &set->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

/* What follows the key in /proc/PID/status, to the end of the file; "" if it is missing. */
static const char *status_field(const char *status, const char *key)
{
	const char *at = strstr(status, key);

	return at ? at + strlen(key) : "";
}

static bool read_status(uint32_t task, struct jit_process *process)
{
	AUTO_BUFFER struct buffer text = { 0 };
	char path[32];
	char *end;

	if (!proc_is_own())
		return false;
	snprintf(path, sizeof(path), "/proc/%u/status", task);
	error_destroy(read_path(path, 1 << 20, &text));

	const char *status = buffer_string(&text);
	const char *users = status_field(status, "\nUid:");

	if (!*users || strtoul(status_field(status, "\nTgid:"), NULL, 10) != process->pid)
		return false;
	process->real_user = (uid_t)strtoul(users, &end, 10);
	process->user = (uid_t)strtoul(end, NULL, 10);
	for (const char *at = status_field(status, "\nNStgid:"); *at == '\t'; at = end)
		process->own_pid = (uint32_t)strtoul(at, &end, 10);
	return true;
}

static void note_start_time(struct jit_process *process)
{
	uint64_t start;

	if (read_start_time(process->pid, &start))
		process->started = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + start;
}

static int locate_private_tmp(uint32_t task)
{
	struct stat own, its;
	char root[32];

	snprintf(root, sizeof(root), "/proc/%u/root", task);

	AUTO_CLOSE int tmp = locate_in_root(root, "/tmp");

	if (tmp < 0 || (fstat(tmp, &its) == 0 && stat("/tmp", &own) == 0 &&
			its.st_dev == own.st_dev && its.st_ino == own.st_ino))
		return -1;
	return take_fd(&tmp);
}

struct error *jit_processes_add(struct jit_processes *set, const struct request *request)
{
	/* Of one that has ended already, only this is safe to assume. */
	const struct jit_process ended = { .pid = request->process,
					   .own_pid = request->process,
					   .real_user = set->run.user,
					   .user = geteuid(),
					   .started = set->run.began,
					   .tmp = -1,
					   .born_by = set->run.ended };
	struct jit_process process = ended;

	jit_processes_remove(set, request->process);
	if (set->processes.len == MAX_PROCESSES)
		return error_new("more than %d processes generate code", MAX_PROCESSES);
	TRY_ALLOC(vec_reserve(&set->processes, set->processes.len + 1));

	/* Either thread may have ended before the other. */
	if (read_status(request->task, &process) || read_status(process.pid, &process)) {
		note_start_time(&process);
		process.born_by = 0;
		process.tmp = locate_private_tmp(request->task);
		if (process.tmp < 0)
			process.tmp = locate_private_tmp(process.pid);
	}
	if (set->run.ended && process.started > set->run.ended) {
		close_fd(&process.tmp);
		process = ended;
		process.has_successor = true;
	}
	set->processes.data[set->processes.len++] = process;
	return NULL;
}

void jit_processes_remove(struct jit_processes *set, uint32_t pid)
{
	struct jit_process *process = find(set, pid);

	if (!process)
		return;
	close_fd(&process->tmp);
	*process = set->processes.data[--set->processes.len];
}

void jit_processes_deinit(struct jit_processes *set)
{
	vec_each(process, &set->processes)
		close_fd(&process->tmp);
	vec_deinit(&set->processes);
}

/* Where the file system keeps no such time, that of the last write. */
static uint64_t birth_time(int fd, const struct stat *status)
{
	struct statx times;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &times) < 0 ||
	    !(times.stx_mask & STATX_BTIME))
		return timespec_ns(status->st_mtim);
	return (uint64_t)times.stx_btime.tv_sec * NS_PER_S + times.stx_btime.tv_nsec;
}

static struct error *check_owner(const struct jit_process *process, int fd)
{
	struct stat status;
	struct jit_process now = *process;

	if (fstat(fd, &status) < 0)
		return error_system(errno, "cannot read");
	if (status.st_nlink > 1)
		return error_new("it has another name too");

	/* A server may change its user, before or after it makes the file. */
	if (status.st_uid != process->user && status.st_uid != process->real_user &&
	    !(status.st_uid == 0 && (status.st_mode & S_IROTH)) &&
	    !(read_status(process->pid, &now) && status.st_uid == now.user))
		return error_new("it belongs to another user than the process");
	if (timespec_ns(status.st_mtim) + FILE_TIME_LAG < process->started)
		return error_new(process->born_by ? "it is older than the recording, and its "
						    "process has ended"
						  : "it is older than the process");
	if (process->born_by &&
	    (process->has_successor ? timespec_ns(status.st_mtim) : birth_time(fd, &status)) >
		    process->born_by)
		return error_new("it was made after the recording, and its process has ended");
	return NULL;
}

static struct error *open_map(const struct jit_process *process, int tmp, uint32_t pid, int *fd)
{
	char path[32];

	snprintf(path, sizeof(path), "%sperf-%u.map", tmp < 0 ? "/tmp/" : "", pid);

	AUTO_CLOSE int handle =
		openat(tmp < 0 ? AT_FDCWD : tmp, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (handle < 0)
		return errno == ENOENT ? NULL : error_system(errno, "cannot open");
	if (fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
		return error_new("not a regular file");
	TRY(check_owner(process, handle));
	return open_located(handle, fd);
}

struct error *jit_open_perf_map(const struct jit_processes *set, const struct request *request,
				int *fd)
{
	const struct jit_process *process = find(set, request->process);

	if (!process)
		return error_new("too many processes generate code");

	AUTO_ERROR struct error *error = open_map(process, process->tmp, process->own_pid, fd);

	/* For older tools, people copy a container's map out under the host's number. */
	if (*fd < 0 && (process->tmp >= 0 || process->own_pid != process->pid))
		error_keep_first(&error, open_map(process, -1, process->pid, fd));
	if (*fd >= 0)
		return NULL;
	return error ? TAKE(error) : error_system(ENOENT, "cannot open");
}

struct error *jit_open_jitdump(const struct jit_processes *set, const struct request *request,
			       int *fd)
{
	const struct jit_process *process = find(set, request->process);

	if (!process)
		return error_new("too many processes generate code");
	TRY(open_mapped(request, fd));
	return is_called(*fd, JITDUMP_PATTERN) ? check_owner(process, *fd)
					       : error_new("not a jitdump file");
}

static bool read_of_process(uint32_t pid, const char *name, struct buffer *out)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);

	AUTO_ERROR struct error *error = read_path(path, OPTIONS_MAX_BYTES, out);

	return !error && out->len;
}

static bool has_bytes(const struct buffer *text, const char *bytes, size_t size)
{
	return memmem(text->data, text->len, bytes, size);
}

/* Options may also come from a file, or from a program that embeds the JVM. */
static enum option_state find_jvm_option(uint32_t pid, const char *option)
{
	AUTO_BUFFER struct buffer text = { 0 };

	if (!proc_is_own() || !read_of_process(pid, "cmdline", &text))
		return OPTION_UNKNOWN;

	const bool is_plain =
		strcmp(basename(buffer_string(&text)), "java") == 0 && !has_bytes(&text, "\0@", 2);
	const bool is_whole = read_of_process(pid, "environ", &text);

	if (has_bytes(&text, option, strlen(option)))
		return OPTION_GIVEN;
	return is_plain && is_whole && !has_bytes(&text, "VMOptionsFile", strlen("VMOptionsFile"))
		       ? OPTION_ABSENT
		       : OPTION_UNKNOWN;
}

struct error *jit_describe_process(const struct jit_processes *set, const struct request *request,
				   int *fd)
{
	const struct jit_process *process = find(set, request->process);
	AUTO_BUFFER struct buffer answer = { 0 };

	if (!process)
		return error_new("too many processes generate code");

	const struct process_facts facts = {
		.own_pid = process->own_pid,
		.user = process->user,
		.jvm_frame_pointers = process->born_by
					      ? OPTION_UNKNOWN
					      : find_jvm_option(process->pid, JVM_FRAME_POINTERS),
	};

	buffer_append(&answer, &facts, sizeof(facts));
	return offer_bytes(&answer, fd);
}
