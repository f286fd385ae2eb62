/* The times of --since and --until. */
#pragma once

#include <xprof/report/filter.h>

/* "03:10[:SS]", "2026-01-05[ 03:10[:SS]]", ISO 8601, "-15m", or any time that xprof prints. */
MUST_CHECK struct error *timestamp_parse(const char *text, uint64_t now, struct timestamp *out);

struct occurrences {
	uint64_t latest; /* at or before the reference; 0 if there is none */
	uint64_t next;	 /* after it; UINT64_MAX if there is none */
};

/* When the local clock showed a time of day, on either side of a reference time. */
struct occurrences time_of_day_around(uint64_t time_of_day, uint64_t reference);
