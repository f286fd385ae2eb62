/* How likely sampling noise alone is to make a difference of some size. */
#include "noise.h"

#include <math.h>

/* Uneven samples are as noisy as weight / grain even ones (Kish's effective sample size). */
static double grain(double weight, double squares)
{
	return weight > 0 && squares > 0 ? squares / weight : 0;
}

static double grain_of(struct moments sum)
{
	return grain((double)sum.weight, sum.squares);
}

static double log_ratio(double seen, double expected)
{
	return seen > 0 && expected > 0 ? seen * log(seen / expected) : 0;
}

static double tail_bound(double log_likelihood_ratio)
{
	return fmin(1, 2 * exp(-log_likelihood_ratio));
}

/*
 * How much coarser than the whole's the row's samples, or the other rows', are on either side. A
 * guest is sampled more slowly than its host, and may have no samples on one side to show it.
 */
static double coarseness(const struct moments *row, const struct moments *whole)
{
	double most = 1;

	for (int side = 0; side < SIDE_COUNT; side++) {
		double rest = grain((double)(whole[side].weight - row[side].weight),
				    whole[side].squares - row[side].squares);

		most = fmax(most, fmax(grain_of(row[side]), rest) / grain_of(whole[side]));
	}
	return most;
}

double share_p_value(const struct moments row[SIDE_COUNT], const struct moments whole[SIDE_COUNT])
{
	double all[SIDE_COUNT], in_row[SIDE_COUNT], sum = 0;

	if (!whole[BEFORE].weight || !whole[AFTER].weight)
		return 1;
	for (int side = 0; side < SIDE_COUNT; side++) {
		double unit = grain_of(whole[side]) * coarseness(row, whole);

		all[side] = (double)whole[side].weight / unit;
		in_row[side] = (double)row[side].weight / unit;
	}

	const double share = (in_row[BEFORE] + in_row[AFTER]) / (all[BEFORE] + all[AFTER]);

	for (int side = 0; side < SIDE_COUNT; side++)
		sum += log_ratio(in_row[side], all[side] * share) +
		       log_ratio(all[side] - in_row[side], all[side] * (1 - share));
	return tail_bound(sum);
}

double weight_p_value(const struct moments row[SIDE_COUNT], const struct moments whole[SIDE_COUNT])
{
	if (!whole[BEFORE].weight || !whole[AFTER].weight)
		return 1;

	const double unit =
		fmax(grain_of(whole[BEFORE]), grain_of(whole[AFTER])) * coarseness(row, whole);
	const double before = (double)row[BEFORE].weight / unit;
	const double after = (double)row[AFTER].weight / unit;

	return tail_bound(log_ratio(before, (before + after) / 2) +
			  log_ratio(after, (before + after) / 2));
}

double counted_p_value(const struct moments row[SIDE_COUNT],
		       const struct moments domain[SIDE_COUNT], const double totals[SIDE_COUNT])
{
	double all[SIDE_COUNT], in_row[SIDE_COUNT], sum = 0;

	/* A domain that did not run has exactly nothing in any row. */
	if (!domain[BEFORE].weight || !domain[AFTER].weight)
		return row[BEFORE].weight == row[AFTER].weight;
	for (int side = 0; side < SIDE_COUNT; side++) {
		const double unit = grain_of(domain[side]) * coarseness(row, domain);

		all[side] = (double)domain[side].weight / unit;
		in_row[side] = (double)row[side].weight / unit;
	}

	/* The likeliest amount that is the same on both sides is the lesser root of a quadratic. */
	const double a = all[BEFORE] + all[AFTER];
	const double b = totals[BEFORE] * (in_row[BEFORE] + all[AFTER]) +
			 totals[AFTER] * (in_row[AFTER] + all[BEFORE]);
	const double c = (in_row[BEFORE] + in_row[AFTER]) * totals[BEFORE] * totals[AFTER];
	const double amount = (b - sqrt(fmax(0, b * b - 4 * a * c))) / (2 * a);

	for (int side = 0; side < SIDE_COUNT; side++) {
		const double share = fmin(1, amount / totals[side]);

		sum += log_ratio(in_row[side], all[side] * share) +
		       log_ratio(all[side] - in_row[side], all[side] * (1 - share));
	}
	return tail_bound(sum);
}
