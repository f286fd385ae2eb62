/* What xprof stat has counted over some stretch of time. */
#pragma once

#include <xprof/base/parse.h>
#include <xprof/stream/domain_events.h>
#include <xprof/stream/source.h>

enum count_state {
	COUNT_EXACT,
	COUNT_SCALED,	     /* an estimate, from the time in which it had a counter */
	COUNT_PARTIAL,	     /* of that time only: the rest was spent where it cannot count */
	COUNT_NOT_COUNTED,   /* it never ran, so it has no value */
	COUNT_NOT_SUPPORTED, /* nor has this */
};

struct count {
	const struct event *event;
	uint32_t place; /* a CPU or a thread; NO_NUMBER for the sum of them all */
	enum count_state state;
	uint64_t value;
	uint64_t raw, enabled_ns, running_ns;
};

typedef VEC(struct count) count_vec;

static inline bool count_has_value(const struct count *count)
{
	return count->state < COUNT_NOT_COUNTED;
}

/* Never 100 for a count that is not exact, nor 0 for one that ran. */
static inline double count_percent_measured(const struct count *count)
{
	double percent = 100.0 * (double)count->running_ns / (double)MAX(count->enabled_ns, 1);

	if (!count_has_value(count))
		return 0;
	return count->state == COUNT_EXACT ? 100 : MAX(MIN(percent, 99.99), 0.01);
}

struct domain_time {
	uint32_t domid;
	char name[256];
	uint64_t running_ns; /* summed over its vCPUs */
	uint64_t waiting_ns; /* likewise; for a guest, it is sampled */
	blame_vec waited_for;
	bool has_ended; /* so its last moments are missing */
};

typedef VEC(struct domain_time) domain_time_vec;

enum count_scope {
	SCOPE_COMMAND,
	SCOPE_PROCESSES,
	SCOPE_THREADS,
	SCOPE_CPUS,
	SCOPE_HOST,
};

struct counts {
	enum count_scope scope;
	const char *command;  /* NULL if there is none */
	uint64_t interval_ns; /* 0 if these are the counts of the whole run */
	uint64_t elapsed_ns;
	uint64_t end_time; /* since 1970 */
	bool has_usage;	   /* of the command, which has ended */
	uint64_t user_ns, system_ns;
	count_vec rows;
	domain_time_vec domains;
	string_vec warnings;
};
