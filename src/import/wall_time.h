/* Finds the time of day of a perf.data's samples, whose clock counts from the boot. */
#pragma once

#include "perf_header.h"

struct wall_time {
	uint64_t offset; /* the time of day minus perf's time */
	bool is_estimate;
	bool is_this_boot; /* so inode numbers and kernel addresses mean what they did to perf */
	uint64_t ended;	   /* when perf finished the file; UINT64_MAX if it may still run */
};

/* earliest and latest are perf's times of the records that have been read from fd so far. */
struct wall_time wall_time_find(const struct perf_header *header, int fd, uint64_t earliest,
				uint64_t latest);
