/* Finds and lists the events that perf names alike on every CPU, and tells events' kinds. */
#include "names.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

bool generic_find(struct suggestion *search, struct event *event)
{
	const char *alias;

	for (size_t i = 0; generic_event_at(i, event, &alias); i++) {
		suggestion_consider(search, event->name);
		if (strcasecmp(search->typed, event->name) == 0 ||
		    (alias && strcasecmp(search->typed, alias) == 0))
			return true;
	}
	return false;
}

struct error *generic_list(bool hardware, const struct event_visitor *visitor)
{
	struct event event;
	const char *alias;

	for (size_t i = 0; generic_event_at(i, &event, &alias); i++) {
		char also[64] = "";

		if (alias)
			snprintf(also, sizeof(also), "also %s", alias);
		if (event_is_hardware(&event) == hardware)
			TRY(visitor->visit(visitor->context, &event, also));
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
