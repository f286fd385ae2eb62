/* The kinds of event name, one file each, as parse.c tries them. */
#pragma once

#include <xprof/base/parse.h>
#include <xprof/base/suggest.h>
#include <xprof/collector/events.h>

/* generic.c */
bool generic_find(struct suggestion *search, struct event *event);
MUST_CHECK struct error *generic_list(bool hardware, const struct event_visitor *visitor);

/* oprofile.c */
bool oprofile_find(struct suggestion *search, struct event *event);
MUST_CHECK struct error *oprofile_list(const struct event_visitor *visitor);

/* Whether the text is NAME:count[:unitmask[:kernel[:user]]], or that without the count. */
bool oprofile_matches(const char *text, bool has_count);
MUST_CHECK struct error *oprofile_parse(const char *text, bool has_count, struct event *event);

/* parse.c */
RETURNS_ERROR struct error *unknown_event(const struct suggestion *search);
bool parse_raw_event(const char *text, struct event *event);

/* Decimal, or hexadecimal after 0x. */
bool parse_code(const char *text, uint64_t *value);

/* sysfs.c. SYSFS_PATH, as for perf, stands in for /sys. */
struct sysfs_path {
	char text[512];
};

PRINTF(1) struct sysfs_path sysfs_path(const char *format, ...);
#define PMUS "bus/event_source/devices"

/* Whether a typed word is safe as one part of a path. */
bool is_plain_word(const char *word);

/* The paths that match, sorted; none if a folder is unreadable. */
MUST_CHECK struct error *sysfs_glob(const char *pattern, string_vec *paths);

/* core_pmu.c */
bool pmu_is_core(const char *pmu);

/* The PMUs that each serve one kind of core. Intel has them only in a hybrid CPU; Arm always. */
MUST_CHECK struct error *core_kinds_list(string_vec *pmus);
bool core_kind_is_intels(const char *pmu);

/* Whether a raw code means on that kind what it does on the others. */
bool core_code_is_common(const char *pmu, const struct event *event);

/* Turns the part of a generic event into that kind's own. */
MUST_CHECK struct error *core_ask_for_generic(const char *pmu, uint32_t pmu_type,
					      struct event_part *part);
const char *core_term_format(const char *term); /* as sysfs would give it; or NULL */
uint64_t core_unit_mask(uint64_t config);
uint64_t core_cycles_code(const char *model); /* by libpfm4's name for the model */
bool core_is_intel(void);

/* pmu.c: PMU/TERM,TERM=VALUE/ */
MUST_CHECK struct error *pmu_parse(const char *pmu, const char *terms, struct event *event);
MUST_CHECK struct error *pmu_list(const struct event_visitor *visitor);

/* Sets pmu from type, for an event that came without one. */
MUST_CHECK struct error *pmu_identify(struct event *event);

/* tracepoints.c. Both parts may have wildcards. The error says why none can be seen. */
MUST_CHECK struct error *tracepoints_find(const char *system, const char *name, event_vec *found);

/* vendor.c: libpfm4's names. *found is false if it has no such event for this CPU. */
MUST_CHECK struct error *vendor_parse(const char *text, struct suggestion *search,
				      struct event *event, bool *found);
MUST_CHECK struct error *vendor_parse_masked(const char *name, uint64_t mask,
					     struct suggestion *search, struct event *event,
					     bool *found);
MUST_CHECK struct error *vendor_list(const struct event_visitor *visitor);

/* Why there are no vendor names here, or NULL. */
const char *vendor_absence(void);
