/* What both sampling and counting need, to attach to running tasks. */
#include "tasks.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/base/parse.h>
#include <xprof/collector/collector.h>

#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode number */
#define START_TIME_FIELD 22	       /* of /proc/PID/stat */
#define CHILDREN_MAX_BYTES (64U << 20)

bool has_number(const u32_vec *numbers, uint32_t wanted)
{
	vec_each(number, numbers)
		if (*number == wanted)
			return true;
	return false;
}

/* NSpid has a number for /proc's namespace, and one for each below it down to ours. */
bool proc_is_own(void)
{
	static _Atomic int answer = -1;

	if (answer < 0) {
		AUTO_BUFFER struct buffer status = { 0 };
		AUTO_ERROR struct error *error = read_path("/proc/self/status", 1 << 20, &status);
		const char *field = strstr(buffer_string(&status), "\nNSpid:\t");

		field = field ? field + strlen("\nNSpid:\t") : "";
		answer = !error && field[strspn(field, "0123456789")] != '\t';
	}
	return answer;
}

bool in_pid_namespace(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino != FIRST_PID_NAMESPACE
							  : !proc_is_own();
}

uint64_t monotonic_offset(void)
{
	char line[96];
	char *end;

	if (!read_line("/proc/self/timens_offsets", line, sizeof(line)))
		return 0;

	uint64_t seconds = (uint64_t)strtoll(line + strcspn(line, " "), &end, 10);

	return seconds * NS_PER_S + strtoull(end, NULL, 10);
}

struct error *find_process(uint32_t tid, uint32_t *pid)
{
	AUTO_BUFFER struct buffer status = { 0 };
	char path[64];

	if (!proc_is_own())
		return error_new(FOREIGN_PROC);
	snprintf(path, sizeof(path), "/proc/%u/status", tid);
	error_destroy(read_path(path, 1 << 20, &status));

	const char *field = strstr(buffer_string(&status), "\nTgid:");

	if (!field)
		return error_new("there is no process or thread %u; see ps -eL", tid);
	*pid = (uint32_t)strtoul(field + strlen("\nTgid:"), NULL, 10);
	return NULL;
}

bool read_start_time(uint32_t tid, uint64_t *start)
{
	AUTO_BUFFER struct buffer text = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/stat", tid, tid);
	if (proc_is_own())
		error_destroy(read_path(path, 1 << 16, &text));

	const char *at = strrchr(buffer_string(&text), ')');

	for (int field = 2; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (at)
		*start = strtoull(at, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
	return at;
}

static struct error *list_numbered_entries(const char *folder, u32_vec *numbers)
{
	DIR *entries = proc_is_own() ? opendir(folder) : NULL;
	bool fits = true;

	if (!entries)
		return NULL;
	for (const struct dirent *entry; fits && (entry = readdir(entries));)
		if (is_decimal(entry->d_name))
			fits = vec_push(numbers, (uint32_t)strtoul(entry->d_name, NULL, 10));
	closedir(entries);
	return fits ? NULL : error_no_memory();
}

struct error *list_processes(u32_vec *pids)
{
	return list_numbered_entries("/proc", pids);
}

struct error *list_threads(uint32_t pid, u32_vec *tids)
{
	char folder[32];

	snprintf(folder, sizeof(folder), "/proc/%u/task", pid);
	return list_numbered_entries(folder, tids);
}

struct error *list_children(uint32_t tid, u32_vec *pids)
{
	AUTO_BUFFER struct buffer children = { 0 };
	char path[64];
	char *end;

	snprintf(path, sizeof(path), "/proc/%u/task/%u/children", tid, tid);
	if (proc_is_own())
		error_destroy(read_path(path, CHILDREN_MAX_BYTES, &children));
	for (const char *at = buffer_string(&children);; at = end) {
		uint32_t child = (uint32_t)strtoul(at, &end, 10);

		if (end == at)
			return NULL;
		TRY_ALLOC(vec_push(pids, child));
	}
}

void raise_file_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}
