/* Events by name, and what this machine can make of them. docs/events.md gives the grammar. */
#pragma once

#include <xprof/stream/event_names.h>

struct perf_event_attr;

/* Appends the events of one -e, a comma-separated list. */
MUST_CHECK struct error *events_parse(const char *list, event_vec *events);

/* The same for ocount, whose NAME:unitmask:kernel:user has no count. */
MUST_CHECK struct error *events_parse_uncounted(const char *list, event_vec *events);

/* Whether it needs one of the CPU's own counters. */
bool event_is_hardware(const struct event *event);
bool event_is_cycles(const struct event *event);
bool event_is_clock(const struct event *event);

/* cpu-clock, in the modes that another event has. */
void event_clock_like(const struct event *event, struct event *clock);

/* An estimate of a busy CPU's speed. */
uint64_t cpu_hertz(void);

enum event_family {
	FAMILY_SOFTWARE,
	FAMILY_HARDWARE,
	FAMILY_OPROFILE,
	FAMILY_VENDOR,
	FAMILY_PMU,
	FAMILY_TRACEPOINT,
};

struct event_visitor {
	struct error *(*visit)(void *context, const struct event *event, const char *description);
	void *context;
};

/* Visits what has a name here, whether or not it can be counted. An error says why nothing has. */
MUST_CHECK struct error *events_list(enum event_family family, const struct event_visitor *visitor);

/* Where an event counts, and how it is asked for there. */
struct event_part {
	uint32_t type;
	uint64_t config;
	u32_vec cpus; /* empty: all */
};

#define MAX_EVENT_PARTS 4

/* One part, or on a hybrid CPU one for each kind of core. */
struct event_plan {
	struct event_part parts[MAX_EVENT_PARTS];
	size_t count;
	bool is_partial;  /* some cores do not count it */
	bool is_per_chip; /* it belongs to no task, and each of the CPUs stands for a package */
};

MUST_CHECK struct error *event_plan_init(struct event_plan *plan, const struct event *event);
void event_plan_deinit(struct event_plan *plan);

/* After CPUs came or went. A plan that would have nothing left stays as it is. */
MUST_CHECK struct error *event_plan_renew(struct event_plan *plan, const struct event *event,
					  const struct perf_event_attr *attr, bool whole_cpus);

/* state is "online" or "present". */
void read_cpu_list(const char *state, char *list, size_t size);

struct cpu_watch {
	char cpus[4096];
	int online; /* sysfs's list, or -1 */
	uint64_t next_list, next_check;
};

void cpu_watch_init(struct cpu_watch *watch);
void cpu_watch_deinit(struct cpu_watch *watch);

/*
 * True if the CPUs have changed, and also once a second: one may have gone and come back unseen,
 * which only its events show.
 */
bool cpu_watch_poll(struct cpu_watch *watch, bool *changed);

/* NULL if the event is not counted on that CPU. */
const struct event_part *event_plan_part(const struct event_plan *plan, uint32_t cpu);

/* Sets the fields that say what is counted, and leaves the others. */
void event_to_attr(const struct event *event, struct perf_event_attr *attr);

int perf_open(const struct perf_event_attr *attr, pid_t task, int cpu);

/*
 * Opens the event for a moment, on this thread or on a whole CPU, and gives 0 or the kernel's
 * error. attr loses what this kernel lacks, and the kernel's mode if this user may not have it. The
 * plan loses the kinds of core that lack the event.
 */
int event_probe(const struct event *event, struct perf_event_attr *attr, struct event_plan *plan,
		bool whole_cpus);

/* After a probe: an error if other users hold every counter that could take the event. */
MUST_CHECK struct error *event_check_room(const struct event *event,
					  const struct perf_event_attr *attr,
					  const struct event_plan *plan);

bool errno_means_unsupported(int errnum);

/* What the kernel says of a counter, since it was opened or over some stretch. */
struct reading {
	uint64_t count, enabled_ns, running_ns;
};

/* Whether it had to wait for a counter for more of the time than the kernel's own rounding. */
static inline bool reading_is_shared(struct reading reading)
{
	return reading.running_ns < reading.enabled_ns - reading.enabled_ns / 10000;
}

/* What the count would have been with a counter all the time. It must have run. */
static inline uint64_t reading_scaled(struct reading reading)
{
	unsigned __int128 product = (unsigned __int128)reading.count * reading.enabled_ns;
	unsigned __int128 scaled = (product + reading.running_ns / 2) / reading.running_ns;

	return reading_is_shared(reading) ? (uint64_t)MIN(scaled, UINT64_MAX) : reading.count;
}

/* Whether the kernel has a driver for the CPU's counters. */
bool machine_has_pmu(void);

/* Who may be holding counters, for the end of a sentence; with the remedy. */
const char *counter_holders(void);

/* Why perf_open failed. verb is "sample" or "count"; task is -1 for whole CPUs. */
RETURNS_ERROR struct error *event_explain(const struct event *event,
					  const struct perf_event_attr *attr, const char *verb,
					  pid_t task, int errnum);
