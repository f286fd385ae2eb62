/* Names and units of perf's events that are the same on every machine, live or in a perf.data. */
#pragma once

#include <xprof/stream/source.h>

/* Any event has a name and a unit, if only raw ones. */
void event_describe(uint32_t type, uint64_t config, struct event *event);

/* The generic events in turn; false after the last. *alias is its other name, or NULL. */
bool generic_event_at(size_t index, struct event *event, const char **alias);

/* "ns" for those that add a time to their count, as in "sched:sched_stat_runtime"; or "events". */
const char *tracepoint_unit(const char *name);
