/* What both sampling and counting need, to attach to running tasks. */
#include "perf.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include <xprof/io.h>

bool has_number(const u32_vec *numbers, uint32_t wanted)
{
	vec_each(number, numbers)
		if (*number == wanted)
			return true;
	return false;
}

struct error *find_process(uint32_t tid, uint32_t *pid)
{
	AUTO_BUFFER struct buffer status = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/status", tid);
	error_destroy(read_path(path, 1 << 20, &status));

	const char *field = strstr(buffer_string(&status), "\nTgid:");

	if (!field)
		return error_new("there is no process or thread %u; see ps -eL", tid);
	*pid = (uint32_t)strtoul(field + strlen("\nTgid:"), NULL, 10);
	return NULL;
}

void raise_file_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}
