/* Makes sideband records from /proc, for tasks that were running before. */
#include "perf.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include <xprof/base/io.h>

#define MAPS_MAX_BYTES (256U << 20)

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". NULL unless it is executable. */
static const char *parse_mapping(char *line, struct mapping_message *mapping)
{
	char *at;

	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return NULL;
	mapping->size = strtoull(at + 1, &at, 16) - mapping->start;
	if (strnlen(at, 6) < 6 || at[3] != 'x')
		return NULL;
	mapping->offset = strtoull(at + 5, &at, 16);

	unsigned int major = (unsigned int)strtoul(at, &at, 16);

	if (*at != ':')
		return NULL;
	mapping->device = makedev(major, (unsigned int)strtoul(at + 1, &at, 16));
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	if (strlen(at) >= MESSAGE_PATH_BYTES)
		at[MESSAGE_PATH_BYTES - 1] = '\0';
	return at;
}

static bool send_mappings(struct feed *feed, struct mapping_message mapping, struct buffer *maps)
{
	char *rest;

	buffer_string(maps);
	if (maps->failed)
		return false;
	for (char *line = strtok_r((char *)maps->data, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		const char *path = parse_mapping(line, &mapping);

		if (path && !feed_try(feed, &mapping, offsetof(struct mapping_message, path), path))
			return false;
	}
	return true;
}

static bool scan_process(struct feed *feed, uint32_t pid, uint64_t scan)
{
	CLEANUP(u32_vec_deinit) u32_vec tids = { 0 };
	AUTO_BUFFER struct buffer maps = { 0 };
	AUTO_ERROR struct error *error = list_threads(pid, &tids);
	char path[64];

	vec_each(tid, &tids) {
		struct task_message task = { .header.type = MESSAGE_COMM, .pid = pid, .tid = *tid };

		snprintf(path, sizeof(path), "/proc/%u/task/%u/comm", pid, *tid);
		if (read_line(path, task.comm, sizeof(task.comm)) &&
		    !feed_try(feed, &task, sizeof(task), NULL))
			return false;

		/* A main thread that has ended shows no mappings, but the others do. */
		if (maps.len)
			continue;
		snprintf(path, sizeof(path), "/proc/%u/task/%u/maps", pid, *tid);
		error_destroy(read_path(path, MAPS_MAX_BYTES, &maps));

		struct mapping_message mapping = { .header = { MESSAGE_MAPPING, 0, monotonic_ns() },
						   .pid = pid,
						   .tid = *tid,
						   .stamp_floor = clock_ns(CLOCK_REALTIME_COARSE),
						   .scan = scan };

		if (!send_mappings(feed, mapping, &maps))
			return false;
	}
	return !error;
}

/* Appends the children of each process in turn, and so all descendants. */
static struct error *add_descendants(u32_vec *pids)
{
	for (size_t i = 0; i < pids->len; i++) {
		CLEANUP(u32_vec_deinit) u32_vec tids = { 0 };

		TRY(list_threads(pids->data[i], &tids));
		vec_each(tid, &tids)
			TRY(list_children(*tid, pids));
	}
	return NULL;
}

static struct error *list_watched(const struct perf_source *perf, u32_vec *pids)
{
	if (perf->options->system_wide)
		return list_processes(pids);
	vec_each(pid, &perf->processes)
		TRY_ALLOC(vec_push(pids, *pid));
	return add_descendants(pids);
}

bool perf_scan_tasks(struct perf_source *perf)
{
	CLEANUP(u32_vec_deinit) u32_vec pids = { 0 };
	AUTO_ERROR struct error *error = list_watched(perf, &pids);
	uint64_t scan = monotonic_ns();

	vec_each(pid, &pids)
		if (!scan_process(perf->feed, *pid, scan))
			return false;
	return !error;
}
