/* Applies a filter. Each test gives the set of filter kinds that reject the thing: 0 is a pass. */
#pragma once

#include <xprof/report/filter.h>
#include <xprof/stream/records.h>

#define UNKNOWN_NAME "[unknown]"
#define UNSAMPLED_NAME "[unsampled]"
#define FILTER_BIT(kind) (1U << (kind))

/* Exactly, or as a glob. */
bool pattern_matches(const char *pattern, const char *name);

#define NO_ADDRESS UINT64_MAX
#define ADDRESS_MARK "@0x"

struct function_name {
	const char *name;	 /* demangled, without parameters */
	const char *linkage;	 /* as the image has it */
	uint64_t address;	 /* as symbol_address gives it */
	const char *declared_at; /* instead, if it is inlined; or NULL */
	const char *aliases;	 /* a list of other linkage names; or NULL */
};

/* By either name, by an alias or a name that was folded into it, or by what a label adds. */
bool function_matches(const char *pattern, const struct function_name *function);

/* Only a pattern with a slash is after a path: "*lib*" must not take all of /usr/lib. */
bool image_matches_any(const string_vec *patterns, const char *name, const char *path);

/* The parts of OProfile's NAME:count:unitmask:kernel:user. Any other name is all plain. */
struct event_name {
	char plain[128];
	char mask_name[128]; /* if the unit mask is no number */
	uint64_t unit_mask;
	char without_mask[136]; /* the whole, with a unit mask of 0 */
};

struct event_name event_name_split(const char *event);

uint32_t filter_kinds_in_use(const struct filter *filter);

uint32_t filter_test_source(const struct filter *filter, const struct source_def *source);
uint32_t filter_test_domain(const struct filter *filter, const struct domain_def *domain);

/* Its command, process, thread and CPU; not its source or domain. */
uint32_t filter_test_context(const struct filter *filter, const struct context_def *context);

/* function is NULL if its name is unknown. */
uint32_t filter_test_function(const struct filter *filter, const struct image_def *image,
			      const struct function_name *function);

/* Unsampled weight has no task or CPU, and is an image or a function only by its own label. */
uint32_t filter_test_unsampled(const struct filter *filter);

/* Includes its start but not its end, so that adjacent spans share no sample. */
struct span {
	uint64_t start;
	uint64_t end;
};

/* Empty if they do not overlap. */
static inline struct span span_within(struct span span, struct span limits)
{
	uint64_t start = MAX(span.start, limits.start), end = MIN(span.end, limits.end);

	return (struct span){ MIN(start, end), end };
}

bool filter_has_time_of_day(const struct filter *filter);

/* The time that the filter passes. What was recorded matters only to a time of day. */
struct span filter_window(const struct filter *filter, struct span recorded);

static inline uint32_t window_test(struct span window, uint64_t time)
{
	return (time < window.start ? FILTER_BIT(FILTER_SINCE) : 0) |
	       (time >= window.end && window.end != UINT64_MAX ? FILTER_BIT(FILTER_UNTIL) : 0);
}
