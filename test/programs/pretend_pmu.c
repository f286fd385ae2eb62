/*
 * Preloaded, it gives the kernel a PMU on which every event comes once a nanosecond. PRETEND_PMU is
 *   none             there is no PMU
 *   share PERCENT    each event has a counter for that much of the time
 *   starve CONFIG    the event of that config never has one, and the others always do
 *   hybrid CPU CPU   those are the two kinds of core, whose PMUs have the types 4 and 10
 *   arm CPU CPU      the same, but a generic event cannot name its PMU, as before Linux 6.6
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "perf_hook.h"

#define ATOM_TYPE 10
#define MAX_FDS 65536

static ssize_t (*real_read)(int, void *, size_t);
static int (*real_close)(int);
static char mode[16];
static long numbers[2];
static uint8_t percent_missed[MAX_FDS];

static void prepare(void)
{
	if (real_close)
		return;
	real_read = dlsym(RTLD_NEXT, "read");
	real_close = dlsym(RTLD_NEXT, "close");
}

__attribute__((constructor)) static void read_setting(void)
{
	const char *setting = getenv("PRETEND_PMU") ?: "none";
	char *rest = strchrnul(setting, ' ');

	snprintf(mode, sizeof(mode), "%.*s", (int)(rest - setting), setting);
	numbers[0] = strtol(rest, &rest, 10);
	numbers[1] = strtol(rest, NULL, 10);
}

static long open_event(struct perf_call call)
{
	const struct perf_event_attr attr = call.attr;
	int is_generic = attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE;
	uint64_t type = is_generic ? attr.config >> 32 : attr.type;
	long percent = strcmp(mode, "share") == 0 ? numbers[0] : 100;

	if (!is_generic && attr.type != PERF_TYPE_RAW && attr.type != ATOM_TYPE)
		return really_open_event(call);
	if (strcmp(mode, "starve") == 0 && attr.config == (uint64_t)numbers[0])
		percent = 0;

	int is_arm = strcmp(mode, "arm") == 0;
	int its_cpu = is_arm || strcmp(mode, "hybrid") == 0 ? (int)numbers[type == ATOM_TYPE]
							    : (int)call.cpu;

	if (strcmp(mode, "none") == 0 || (call.cpu >= 0 && call.cpu != its_cpu) ||
	    (is_arm && is_generic && type)) {
		errno = ENOENT;
		return -1;
	}
	call.attr.type = PERF_TYPE_SOFTWARE;
	call.attr.config = call.task < 0 ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK;
	call.cpu = its_cpu;
	call.group = -1;

	long fd = really_open_event(call);

	if (fd >= 0 && fd < MAX_FDS)
		percent_missed[fd] = (uint8_t)(100 - percent);
	return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t read(int fd, void *bytes, size_t size)
{
	uint64_t *values = bytes; /* count, time enabled, time running */

	prepare();

	ssize_t got = real_read(fd, bytes, size);

	if (got >= 24 && fd < MAX_FDS && percent_missed[fd]) {
		values[0] = values[0] * (100U - percent_missed[fd]) / 100;
		values[2] = values[2] * (100U - percent_missed[fd]) / 100;
	}
	return got;
}

int close(int fd)
{
	prepare();
	if (fd >= 0 && fd < MAX_FDS)
		percent_missed[fd] = 0;
	return real_close(fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
