/* The events that perf names alike on every CPU. */
#include "names.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id

static const struct generic_event {
	const char *name;
	const char *alias;
	const char *unit;
	uint32_t type;
	uint64_t config;
} generic_events[] = {
	{ "cycles", "cpu-cycles", "cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, "events", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", NULL, "events", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, "events", HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", "events", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, "events", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", NULL, "cycles", HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", NULL, "cycles", HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", "cycles",
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", "cycles",
	  HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "cpu-clock", NULL, TIME_UNIT, SOFTWARE(CPU_CLOCK) },
	{ "task-clock", NULL, TIME_UNIT, SOFTWARE(TASK_CLOCK) },
	{ "page-faults", "faults", "events", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, "events", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, "events", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", "events", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", "events", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", NULL, "events", SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, "events", SOFTWARE(EMULATION_FAULTS) },
};

static bool find_generic_event(struct suggestion *search, struct event *event)
{
	for (size_t i = 0; i < ARRAY_LEN(generic_events); i++) {
		const struct generic_event *known = &generic_events[i];

		suggestion_consider(search, known->name);
		if (strcasecmp(search->typed, known->name) == 0 ||
		    (known->alias && strcasecmp(search->typed, known->alias) == 0)) {
			*event = (struct event){ .unit = known->unit,
						 .type = known->type,
						 .config = known->config };
			SET_TEXT(event->name, known->name);
			return true;
		}
	}
	return false;
}

/* In the order of perf_hw_cache_id, and of perf_hw_cache_op_id with each result. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const cache_uses[] = { "loads",	  "load-misses", "stores",
					  "store-misses", "prefetches",	 "prefetch-misses" };
#define CACHE_EVENTS (ARRAY_LEN(caches) * ARRAY_LEN(cache_uses))

void event_describe(uint32_t type, uint64_t config, struct event *event)
{
	/* On a hybrid CPU, the upper half says which of its PMUs counts. */
	uint32_t generic = (uint32_t)config;
	uint32_t cache = generic & 0xff, result = generic >> 16;
	uint32_t use = 2 * (generic >> 8 & 0xff) + result;

	*event = (struct event){ .unit = "events", .type = type, .config = config };
	snprintf(event->name, sizeof(event->name), "event-%u-%#" PRIx64, type, config);
	if (type == PERF_TYPE_HW_CACHE && cache < ARRAY_LEN(caches) && result < 2 &&
	    use < ARRAY_LEN(cache_uses))
		snprintf(event->name, sizeof(event->name), "%s-%s", caches[cache], cache_uses[use]);
	for (size_t i = 0; i < ARRAY_LEN(generic_events); i++) {
		if (generic_events[i].type == type && generic_events[i].config == generic) {
			SET_TEXT(event->name, generic_events[i].name);
			event->unit = generic_events[i].unit;
		}
	}
}

static void describe_cache_event(size_t index, struct event *event)
{
	size_t cache = index / ARRAY_LEN(cache_uses), use = index % ARRAY_LEN(cache_uses);

	event_describe(PERF_TYPE_HW_CACHE, cache | (use / 2) << 8 | (use % 2) << 16, event);
}

bool generic_find(struct suggestion *search, struct event *event)
{
	if (find_generic_event(search, event))
		return true;
	for (size_t i = 0; i < CACHE_EVENTS; i++) {
		describe_cache_event(i, event);
		suggestion_consider(search, event->name);
		if (strcasecmp(search->typed, event->name) == 0)
			return true;
	}
	return false;
}

struct error *generic_list(bool hardware, const struct event_visitor *visitor)
{
	struct event event;

	for (size_t i = 0; i < ARRAY_LEN(generic_events); i++) {
		const struct generic_event *known = &generic_events[i];
		char also[64] = "";

		if (known->alias)
			snprintf(also, sizeof(also), "also %s", known->alias);
		event_describe(known->type, known->config, &event);
		if (event_is_hardware(&event) == hardware)
			TRY(visitor->visit(visitor->context, &event, also));
	}
	for (size_t i = 0; hardware && i < CACHE_EVENTS; i++) {
		describe_cache_event(i, &event);
		TRY(visitor->visit(visitor->context, &event, ""));
	}
	return NULL;
}

bool event_is_hardware(const struct event *event)
{
	return event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE ||
	       event->type == PERF_TYPE_RAW || pmu_is_core(event->pmu);
}

bool event_is_cycles(const struct event *event)
{
	return event_is_hardware(event) && strcmp(event->unit, "cycles") == 0 &&
	       (event->type != PERF_TYPE_HARDWARE ||
		(uint32_t)event->config == PERF_COUNT_HW_CPU_CYCLES);
}

bool event_is_clock(const struct event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && unit_is_time(event->unit);
}
