/*
 * Could sampling alone explain a change? The tests bound the chance of a likelihood ratio as large
 * as the one seen (Chernoff). Unlike a normal approximation, that holds far out in the tail and for
 * a row with a handful of samples, which is where a table of thousands of rows needs it.
 */
#pragma once

#include <xprof/report/diff.h>

struct moments {
	uint64_t samples, weight;
	double squares; /* of the samples' weights */
};

/* Upper bounds on the two-sided p-value, for a row's share of the whole and for its weight. */
double share_p_value(const struct moments row[SIDE_COUNT], const struct moments whole[SIDE_COUNT]);
double weight_p_value(const struct moments row[SIDE_COUNT], const struct moments whole[SIDE_COUNT]);

/* The same for the row's part of totals that are exact, as its share of its domain estimates it. */
double counted_p_value(const struct moments row[SIDE_COUNT],
		       const struct moments domain[SIDE_COUNT], const double totals[SIDE_COUNT]);
