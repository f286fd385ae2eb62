/* The tables of perf's generic events, and which tracepoints count time. */
#include <xprof/stream/event_names.h>

#include <fnmatch.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include <xprof/base/io.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id

static const struct {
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

/* In the order of perf_hw_cache_id, and of perf_hw_cache_op_id with each result. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const cache_uses[] = { "loads",	  "load-misses", "stores",
					  "store-misses", "prefetches",	 "prefetch-misses" };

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

bool generic_event_at(size_t index, struct event *event, const char **alias)
{
	if (index < ARRAY_LEN(generic_events)) {
		event_describe(generic_events[index].type, generic_events[index].config, event);
		*alias = generic_events[index].alias;
		return true;
	}
	index -= ARRAY_LEN(generic_events);

	const size_t cache = index / ARRAY_LEN(cache_uses), use = index % ARRAY_LEN(cache_uses);

	event_describe(PERF_TYPE_HW_CACHE, cache | (use / 2) << 8 | (use % 2) << 16, event);
	*alias = NULL;
	return cache < ARRAY_LEN(caches);
}

/* Nothing in tracefs says which these are. */
const char *tracepoint_unit(const char *name)
{
	const char *timed = "sched:sched_stat_@(runtime|wait|sleep|iowait|blocked)?([:#]*)";

	return fnmatch(timed, name, FNM_EXTMATCH) == 0 ? TIME_UNIT : "events";
}
