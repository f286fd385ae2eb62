/* What changed between two profiles, and whether sampling noise could explain it. */
#pragma once

#include <xprof/report/report.h>

enum side {
	BEFORE,
	AFTER,
	SIDE_COUNT,
};

struct diff_options {
	double error_rate; /* the most chance of any row being marked by noise alone */
	bool absolute;	   /* compare weights, not shares */
	bool with_stacks;  /* for the flame graph */
	uint64_t top;	   /* how many rows the text shows; 0: all */
};

struct diff;

/* Completes the requests, which have one input each and must outlive the diff. */
MUST_CHECK struct error *diff_load(struct report_request *const requests[SIDE_COUNT],
				   struct diff_options options, struct diff **out);
void diff_destroy(struct diff *diff);
DEFINE_CLEANUP(diff)

MUST_CHECK struct error *diff_write_text(const struct diff *diff, FILE *to);
MUST_CHECK struct error *diff_write_json(const struct diff *diff, FILE *to);
MUST_CHECK struct error *diff_write_flamegraph(const struct diff *diff, FILE *to);

const warning_vec *diff_warnings(const struct diff *diff, enum side side);
