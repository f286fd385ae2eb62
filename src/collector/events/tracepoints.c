/* Finds tracepoints and their ids in tracefs. */
#include "names.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

static struct error *find_tracefs(struct sysfs_path *events)
{
	static const char *const places[] = { "kernel/tracing", "kernel/debug/tracing" };

	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		*events = sysfs_path("%s/events", places[i]);
		if (eaccess(events->text, R_OK | X_OK) == 0)
			return NULL;
		if (errno == EACCES)
			return error_new("tracepoints cannot be read by this user; run as root");
	}
	return error_new("tracefs is not mounted; mount -t tracefs none /sys/kernel/tracing");
}

struct error *tracepoints_find(const char *system, const char *name, event_vec *found)
{
	CLEANUP(string_vec_deinit) string_vec paths = { 0 };
	AUTO_BUFFER struct buffer pattern = { 0 };
	struct sysfs_path events;

	if (!is_plain_word(system) || !is_plain_word(name))
		return NULL;
	TRY(find_tracefs(&events));
	buffer_printf(&pattern, "%s/%s/%s/id", events.text, system, name);
	TRY(sysfs_glob(buffer_string(&pattern), &paths));
	vec_each(path, &paths) {
		int64_t id = read_number(*path, -1);
		char *rest = *path + strlen(events.text) + 1;
		const char *its_system = strsep(&rest, "/");
		const char *its_name = strsep(&rest, "/");
		struct event event = { .type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)id };

		if (id < 0 || !its_name)
			continue;
		snprintf(event.name, sizeof(event.name), "%s:%s", its_system, its_name);
		event.unit = tracepoint_unit(event.name);
		TRY_ALLOC(vec_push(found, event));
	}
	return NULL;
}
