/* Which samples a report takes. All zeroes is a filter that passes everything. */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/base/parse.h>

enum filter_kind {
	FILTER_EVENT,
	FILTER_DOMAIN,
	FILTER_COMM,
	FILTER_PID,
	FILTER_TID,
	FILTER_CPU,
	FILTER_IMAGE,
	FILTER_SYMBOL,
	FILTER_SINCE,
	FILTER_UNTIL,
	FILTER_KIND_COUNT,
};

/* A time as it was typed. A time of day means nothing until the recording's end is known. */
struct timestamp {
	bool is_time_of_day;
	uint64_t ns; /* since 1970, or since local midnight by the clock */
};

struct filter_term {
	char *typed; /* NULL if this kind is not in use */
	string_vec patterns;
	string_vec excluded; /* images */
	u32_vec numbers;     /* sorted; of events, their periods */
	u64_vec unit_masks;  /* of events */
	struct timestamp timestamp;
};

/* A sample must match some item of every term that is in use. */
struct filter {
	struct filter_term terms[FILTER_KIND_COUNT];
};

/* "--domain" and so on. */
const char *filter_option_name(enum filter_kind kind);

/* Lists add up; a time replaces the earlier one. */
MUST_CHECK struct error *filter_add(struct filter *filter, enum filter_kind kind, const char *text);

/* Takes images by patterns that are no list, and may have commas; or keeps them out. */
MUST_CHECK struct error *filter_add_images(struct filter *filter, const string_vec *patterns,
					   bool excludes);

/* Each takes a list, and narrows the events. */
MUST_CHECK struct error *filter_add_periods(struct filter *filter, const char *list);
MUST_CHECK struct error *filter_add_unit_masks(struct filter *filter, const char *list);

/* Appends a list of images and, for each that leads through links, its real path too. */
MUST_CHECK struct error *image_patterns_add(string_vec *patterns, const char *list);

/* Appends a list in which a comma between brackets, as in map<int, int>, divides nothing. */
MUST_CHECK struct error *symbol_patterns_add(string_vec *patterns, const char *list);

/* Refuses a range of time that ends before it begins. */
MUST_CHECK struct error *filter_check(const struct filter *filter);

void filter_deinit(struct filter *filter);

/*
 * A filter by application, which is known only when all samples have been read. The lists are from
 * image_patterns_add, and an empty one asks nothing.
 */
struct image_choice {
	string_vec images;	       /* the application, or the image itself */
	string_vec libraries;	       /* the image itself */
	string_vec excluded;	       /* either */
	string_vec excluded_libraries; /* the image itself */
	bool no_dependents;	       /* only what an application ran in its own image */
};

void image_choice_deinit(struct image_choice *choice);
