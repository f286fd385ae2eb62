/* Which samples a report takes. All zeroes is a filter that passes everything. */
#pragma once

#include <xprof/buffer.h>
#include <xprof/parse.h>

enum filter_kind {
	FILTER_EVENT,
	FILTER_DOMAIN,
	FILTER_COMM,
	FILTER_PID,
	FILTER_CPU,
	FILTER_IMAGE,
	FILTER_SYMBOL,
	FILTER_SINCE,
	FILTER_UNTIL,
	FILTER_KIND_COUNT,
};

/* A time as it was typed. A time of day means nothing until the recording's end is known. */
struct moment {
	bool is_time_of_day;
	uint64_t ns; /* since 1970, or since local midnight by the clock */
};

struct filter_term {
	char *typed; /* NULL if this kind is not in use */
	string_vec patterns;
	u32_vec numbers; /* sorted */
	struct moment moment;
};

/* A sample must match some item of every term that is in use. */
struct filter {
	struct filter_term terms[FILTER_KIND_COUNT];
};

/* "--domain" and so on. */
const char *filter_option_name(enum filter_kind kind);

/* Lists add up; a time replaces the earlier one. */
MUST_CHECK struct error *filter_add(struct filter *filter, enum filter_kind kind, const char *text);

/* Refuses a range of time that ends before it begins. */
MUST_CHECK struct error *filter_check(const struct filter *filter);

void filter_deinit(struct filter *filter);
