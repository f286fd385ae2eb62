#include <xprof/collector.h>

#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <xprof/parse.h>
#include <xprof/suggest.h>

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
	{ "stalled-cycles-frontend", NULL, "cycles", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", NULL, "cycles", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "cpu-clock", NULL, "ns", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", NULL, "ns", SOFTWARE(TASK_CLOCK) },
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

static bool find_cache_event(struct suggestion *search, struct event *event)
{
	for (size_t cache = 0; cache < ARRAY_LEN(caches); cache++) {
		for (size_t use = 0; use < ARRAY_LEN(cache_uses); use++) {
			event_describe(PERF_TYPE_HW_CACHE, cache | (use / 2) << 8 | (use % 2) << 16,
				       event);
			suggestion_consider(search, event->name);
			if (strcasecmp(search->typed, event->name) == 0)
				return true;
		}
	}
	return false;
}

static struct error *parse_event(char *text, struct event *event)
{
	struct suggestion search = { .typed = text };
	char *modifiers = strchr(text, ':');

	if (modifiers)
		*modifiers++ = '\0';
	if (!find_generic_event(&search, event) && !find_cache_event(&search, event))
		return error_new("unknown event '%s'; %sxprof record --help lists the events", text,
				 search.advice);
	if (!modifiers)
		return NULL;
	if (!*modifiers || modifiers[strspn(modifiers, "uk")])
		return error_new(
			"unknown modifier ':%s' on %s; use :u for user code or :k for the kernel",
			modifiers, text);
	event->exclude_user = !strchr(modifiers, 'u');
	event->exclude_kernel = !strchr(modifiers, 'k');

	size_t length = strlen(event->name);

	if (event->exclude_user || event->exclude_kernel)
		set_text(event->name + length, sizeof(event->name) - length,
			 event->exclude_user ? ":k" : ":u");
	return NULL;
}

struct error *events_parse(const char *list, event_vec *events)
{
	CLEANUP(string_vec_deinit) string_vec items = { 0 };

	TRY(parse_list(list, &items));
	vec_each(item, &items) {
		struct event event;

		TRY(parse_event(*item, &event));
		vec_each(earlier, events)
			if (strcmp(earlier->name, event.name) == 0)
				return error_new("%s is given twice, which would count it twice",
						 event.name);
		TRY_ALLOC(vec_push(events, event));
	}
	return NULL;
}

bool event_is_hardware(const struct event *event)
{
	return event->type != PERF_TYPE_SOFTWARE;
}
