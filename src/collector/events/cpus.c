/* Which CPUs there are, and when that changes. */
#include "names.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

#define LIST_INTERVAL (90 * NS_PER_MS)
#define CHECK_INTERVAL NS_PER_S

void read_cpu_list(const char *state, char *list, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", state);
	if (!read_line(sysfs_path("%s", path + strlen("/sys/")).text, list, size) &&
	    !read_line(path, list, size))
		snprintf(list, size, "0-%ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
}

static void describe_cpus(char *text, size_t size)
{
	CLEANUP(string_vec_deinit) string_vec kinds = { 0 };

	read_cpu_list("online", text, size / 2);
	error_destroy(core_kinds_list(&kinds));
	vec_each(kind, &kinds) {
		size_t length = strlen(text);

		if (length + 2 >= size)
			return;
		text[length++] = ' ';
		read_line(sysfs_path(PMUS "/%s/cpus", *kind).text, text + length, size - length);
	}
}

void cpu_watch_init(struct cpu_watch *watch)
{
	watch->online = open(sysfs_path("devices/system/cpu/online").text, O_RDONLY | O_CLOEXEC);
	describe_cpus(watch->cpus, sizeof(watch->cpus));
	watch->next_list = monotonic_ns() + LIST_INTERVAL;
	watch->next_check = monotonic_ns() + CHECK_INTERVAL;
}

void cpu_watch_deinit(struct cpu_watch *watch)
{
	close_fd(&watch->online);
}

/* The kinds of cores change with the CPUs that are online, so one file tells enough. */
static bool has_same_cpus(const struct cpu_watch *watch)
{
	char list[sizeof(watch->cpus) / 2] = "";

	if (pread(watch->online, list, sizeof(list) - 1, 0) <= 0)
		read_cpu_list("online", list, sizeof(list));

	const size_t length = strcspn(list, "\n");

	return length == strcspn(watch->cpus, " ") && strncmp(list, watch->cpus, length) == 0;
}

bool cpu_watch_poll(struct cpu_watch *watch, bool *changed)
{
	char cpus[sizeof(watch->cpus)];
	uint64_t now = monotonic_ns();

	*changed = false;
	if (now < watch->next_list)
		return false;
	watch->next_list = now + LIST_INTERVAL;
	if (now < watch->next_check && has_same_cpus(watch))
		return false;
	describe_cpus(cpus, sizeof(cpus));
	*changed = strcmp(cpus, watch->cpus) != 0;
	if (!*changed && now < watch->next_check)
		return false;
	/* An event that has just died looks alive once more, so the next check comes soon. */
	watch->next_check = now + (*changed ? LIST_INTERVAL : CHECK_INTERVAL);
	SET_TEXT(watch->cpus, cpus);
	return true;
}
