/*
 * From recordings to a report: profile_load reads, filters and sums them, and profile_write puts
 * the result in one format. Memory follows distinct stacks, not samples.
 */
#pragma once

#include <stdio.h>

#include <xprof/report/filter.h>
#include <xprof/symbolize/symbolizer.h>

#define DEFAULT_RECORDING "xprof.data"

enum sort_key {
	SORT_HOST,
	SORT_DOMAIN,
	SORT_LAYER,
	SORT_COMM,
	SORT_PID,
	SORT_TID,
	SORT_CPU,
	SORT_VCPU,
	SORT_SERVES,
	SORT_WAIT,
	SORT_IMAGE,
	SORT_SYMBOL,
	SORT_SRCLINE,
	SORT_KEY_COUNT,
};

/* What tells rows apart, in the order of their columns. */
struct sort_order {
	enum sort_key keys[SORT_KEY_COUNT];
	size_t len; /* 0: the default */
};

/* Appends a comma-separated list of keys, dropping repeats. */
MUST_CHECK struct error *sort_order_add(struct sort_order *order, const char *list);

struct profile;

enum time_detail {
	TIMES_NONE,
	TIMES_IN_BUCKETS,
	TIMES_OF_SAMPLES, /* and addresses; then memory does follow samples */
};

struct report_format {
	const char *name;
	bool needs_stacks; /* otherwise the profile keeps innermost frames, and has rows */
	bool holds_warnings;
	bool is_export; /* it holds one table, and a warning tells of the others */
	bool is_binary;
	bool needs_addresses;
	bool folds_own;	  /* the recorder's own cost is one row, unless it is asked for */
	const char *keys; /* sort keys that it needs besides the request's, or NULL */
	enum time_detail times;

	/*
	 * The profile has applications and sites instead of rows, and its entries are in the order
	 * of their first samples.
	 */
	bool by_application;

	/* The last step of loading, so that it can fail before there is any output; or NULL. */
	struct error *(*prepare)(struct profile *profile);

	/* Leaves write errors in the stream, for profile_write. */
	struct error *(*write)(const struct profile *profile, FILE *to);
};

MUST_CHECK struct error *report_format_find(const char *name, const struct report_format **out);

/* These describe the recordings, not their samples. */
MUST_CHECK struct error *info_format_find(const char *name, const struct report_format **out);

/* "summary", "symbols" and "xml" for opreport; "source" and "assembly" for opannotate. */
MUST_CHECK struct error *oprofile_format_find(const char *name, const struct report_format **out);

enum relation {
	CALLERS,
	CALLEES,
	RELATION_COUNT,
};

/* The recording that was made of an input that is none as it stands, such as a perf.data. */
struct stand_in {
	const char *input;
	int fd;
};

typedef VEC(struct stand_in) stand_in_vec;

struct report_request {
	VEC(const char *) inputs;
	stand_in_vec stand_ins;
	const struct report_format *format;
	struct sort_order sort;
	uint64_t top;	     /* how many rows of a table the text shows; 0: all */
	uint64_t interval;   /* if not 0, text and JSON have a time series with steps this long */
	bool inlines;	     /* inlined functions are frames of their own */
	bool children;	     /* rows also have sums with all that they call */
	bool shows_own;	     /* the recorder's own processes are like any others */
	bool has_call_graph; /* the text ends with one, without the calls under that share */
	double call_graph_percent;
	const char *relatives_of[RELATION_COUNT]; /* a function's name or a glob, or NULL */
	struct filter filter;
	struct symbolizer *symbolizer; /* or NULL */
	size_t columns;		       /* that the text's tables must fit; 0: any number */
	bool is_styled;		       /* the text may have a terminal's escapes */
	bool is_live; /* it is top's view: waiting comes first, and no domain's name is withheld */
	void (*progress)(uint64_t samples_read); /* or NULL */

	/* For a format that is by application. */
	const struct op_options *oprofile;
	struct image_choice choice;
	bool with_addresses, with_lines, with_callers;
	const struct report_request *baseline; /* to show the difference from; or NULL */

	/* If set, is told of each sample that counts, with its context and node in the profile. */
	struct error *(*observe)(void *observer, const struct profile *profile,
				 const struct part *part, const struct sample *sample,
				 uint32_t context, uint32_t node);
	void *observer;
};

static inline bool request_sums_calls(const struct report_request *request)
{
	return request->children || request->relatives_of[CALLERS] ||
	       request->relatives_of[CALLEES];
}

/* The request must outlive the profile. */
MUST_CHECK struct error *profile_load(const struct report_request *request, struct profile **out);
void profile_destroy(struct profile *profile);
DEFINE_CLEANUP(profile)

/* Writes in the request's format, and flushes. */
MUST_CHECK struct error *profile_write(const struct profile *profile, FILE *to);

/* A layout that shows few images, or no callers, leaves some out. */
enum warning_topic {
	TOPIC_OTHER,
	TOPIC_UNNAMED,
	TOPIC_CUT,
};

/* Something that the report lacks, and why. */
struct warning {
	const char *text; /* one line, safe on a terminal */
	bool urgent;	  /* to be said even if the report goes to a file or a program */
	double percent;	  /* of its table that it affects; 0 if that is not known */
	enum warning_topic topic;
	const char *image; /* its label, if the warning is about one; or NULL */
};

typedef VEC(struct warning) warning_vec;

const warning_vec *profile_warnings(const struct profile *profile);

/* Whether an input has bad or missing bytes. One that only lacks its end does not. */
bool profile_is_damaged(const struct profile *profile);
