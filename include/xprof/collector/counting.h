/* Counts events without sampling them. */
#pragma once

#include <sys/types.h>

#include <xprof/collector/events.h>
#include <xprof/stream/counts.h>

struct counting_options {
	event_vec events; /* none: the usual ones */
	enum count_scope scope;
	u32_vec places;	  /* the scope's processes, threads or CPUs */
	pid_t command;	  /* for SCOPE_COMMAND: counted from its exec */
	bool is_separate; /* a count for each CPU or thread */
};

struct counting;

/*
 * An event that cannot be counted here gets a warning, and no value; it is an error if none can.
 * The options and the warnings must outlive the result.
 */
MUST_CHECK struct error *counting_create(const struct counting_options *options,
					 string_vec *warnings, struct counting **out);
void counting_destroy(struct counting *counting);
DEFINE_CLEANUP(counting)

MUST_CHECK struct error *counting_switch(struct counting *counting, bool on);

/* Call it several times a second while counting, for CPUs that come online. */
MUST_CHECK struct error *counting_follow_cpus(struct counting *counting);

/* Replaces the rows with what was counted since the last call. */
MUST_CHECK struct error *counting_read(struct counting *counting, count_vec *rows);

/* Whether all the processes or threads that it was given are gone. */
bool counting_has_ended(const struct counting *counting);

/* One count from the readings of several CPUs or threads, each of which took its own turns. */
void count_estimate(const struct reading *readings, size_t length, bool may_scale,
		    struct count *count);

/* Adds a line, unless it is there. */
MUST_CHECK PRINTF(2) struct error *add_warning(string_vec *warnings, const char *format, ...);
