/* Relates perf's clock to the time of day, and tells whether the file is of this boot. */
#include "wall_time.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <xprof/arch/host.h>
#include <xprof/base/io.h>

#define CLOCK_ERROR NS_PER_S
#define PERF_DELAY (10 * NS_PER_S) /* to start sampling, or to finish its file */
#define UPTIME_ERROR (60 * NS_PER_S)

/* The kernel's perf clock drifts from the others, and only a record shows it. 0 if it cannot. */
static uint64_t read_perf_clock(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_SW_DUMMY,
					.sample_type = PERF_SAMPLE_TIME,
					.exclude_kernel = true,
					.comm = true,
					.sample_id_all = true };
	AUTO_CLOSE int fd =
		(int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	const size_t page = host_page_bytes();
	uint8_t *ring = fd < 0 ? MAP_FAILED : mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, 0);
	struct perf_event_header record;
	char name[COMM_BYTES];
	uint64_t time = 0;

	if (ring == MAP_FAILED)
		return 0;
	if (prctl(PR_GET_NAME, name) == 0 && prctl(PR_SET_NAME, name) == 0) {
		memcpy(&record, ring + page, sizeof(record));
		if (record.type == PERF_RECORD_COMM && record.size >= sizeof(time) &&
		    record.size <= page)
			memcpy(&time, ring + page + record.size - sizeof(time), sizeof(time));
	}
	munmap(ring, 2 * page);
	return time;
}

/* What the clock of the file's samples reads now, on this machine. */
static uint64_t read_sample_clock(const struct perf_header *header)
{
	const struct perf_event_attr *attr = header->events.len ? &header->events.data->attr : NULL;
	struct timespec now;

	if (attr && attr->use_clockid && attr->clockid >= 0 &&
	    clock_gettime(attr->clockid, &now) == 0)
		return timespec_ns(now);
	return read_perf_clock() ?: monotonic_ns();
}

static bool is_this_machine(const struct perf_header *header)
{
	struct utsname names;

	return uname(&names) == 0 && header->host && strcmp(header->host, names.nodename) == 0 &&
	       header->release && strcmp(header->release, names.release) == 0;
}

static uint64_t stamp_ns(struct statx_timestamp stamp)
{
	return (uint64_t)stamp.tv_sec * NS_PER_S + stamp.tv_nsec;
}

static bool follows_closely(uint64_t earlier, uint64_t later)
{
	return later + CLOCK_ERROR - earlier <= PERF_DELAY + CLOCK_ERROR;
}

/*
 * A file's dates change when it is copied, so alone they are a guess. But if this boot's clock puts
 * the samples just where the file was made or finished, they are of this boot.
 */
struct wall_time wall_time_find(const struct perf_header *header, int fd, uint64_t earliest,
				uint64_t latest)
{
	const uint64_t last = header->last_sample_time ?: latest;
	const uint64_t sample_now = read_sample_clock(header), now = clock_ns(CLOCK_REALTIME);
	const uint64_t origin = now - sample_now, booted_at = now - clock_ns(CLOCK_BOOTTIME);
	struct statx status;
	const bool is_file = statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MTIME | STATX_BTIME,
				   &status) == 0 &&
			     S_ISREG(status.stx_mode);
	const uint64_t written = is_file ? stamp_ns(status.stx_mtime) : now;
	const uint64_t made =
		is_file && status.stx_mask & STATX_BTIME ? stamp_ns(status.stx_btime) : 0;
	const bool may_be_local = is_this_machine(header) && last < sample_now + UPTIME_ERROR;
	struct wall_time time = { .ended = is_file ? written : UINT64_MAX };

	if (header->wall_offset) {
		time.offset = header->wall_offset;
		time.is_this_boot = may_be_local && last + time.offset > booted_at;
	} else if (may_be_local && (follows_closely(made, earliest + origin) ||
				    follows_closely(last + origin, written))) {
		time.offset = origin;
		time.is_this_boot = true;
	} else {
		time.is_estimate = true;
		time.is_this_boot = may_be_local && written > booted_at;
		time.offset = time.is_this_boot ? MIN(origin, written - last) : written - last;
	}
	time.ended = MAX(time.ended, last + time.offset);
	return time;
}
