/*
 * Preloaded, it makes perf_event_open refuse PERF_FORMAT_LOST, as Linux did before 6.0, and the
 * highest precision. Each event that is opened is logged to the file $PERF_LOG. Hardware events
 * become timers.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "perf_hook.h"

#define FORMAT_LOST (1U << 4)

static void log_event(const struct perf_event_attr *attr, pid_t task)
{
	int log = open(getenv("PERF_LOG") ?: "/dev/null", O_WRONLY | O_APPEND | O_CREAT, 0600);

	dprintf(log,
		"{\"hardware\": %d, \"task\": %d, \"period\": %llu, \"precise\": %d, "
		"\"build_id\": %d, \"ksymbol\": %d, \"sample_id_all\": %d}\n",
		attr->type == PERF_TYPE_HARDWARE, task, attr->sample_period, (int)attr->precise_ip,
		(int)attr->build_id, (int)attr->ksymbol, (int)attr->sample_id_all);
	close(log);
}

static long open_event(struct perf_call call)
{
	struct perf_event_attr *attr = &call.attr;

	if ((attr->read_format & FORMAT_LOST) || attr->precise_ip == 3) {
		errno = attr->read_format & FORMAT_LOST ? EINVAL : EOPNOTSUPP;
		return -1;
	}
	log_event(attr, (pid_t)call.task);
	if (attr->type == PERF_TYPE_HARDWARE) {
		attr->type = PERF_TYPE_SOFTWARE;
		attr->config = PERF_COUNT_SW_CPU_CLOCK;
	}
	return really_open_event(call);
}
