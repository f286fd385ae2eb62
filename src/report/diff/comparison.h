/* Two profiles, and the changes between them. */
#pragma once

#include "noise.h"
#include "profile.h"

/* Interned. What stays the same across reboots, rebuilds and hosts. */
struct function_identity {
	const char *domain; /* a guest's name, "domainN" if it has none, or "" for the host */
	const char *layer;
	const char *image;
	const char *symbol; /* NULL if unknown */
};

struct change {
	const struct function_identity *identity;
	struct moments sums[SIDE_COUNT];
	double amount;	/* in points of share, or in weight */
	double p_value; /* allowing for the number of rows */
};

/* The samples of one context and stack. */
struct diff_entry {
	uint32_t context, node;
	struct moments sum;
};

struct diff_input {
	const char *path;
	struct profile *profile;
	struct map entry_ids;
	VEC(struct diff_entry) entries;
	uint32_t table;
};

struct diff {
	struct diff_options options;
	struct diff_input inputs[SIDE_COUNT];
	const char *event, *unit;
	struct moments wholes[SIDE_COUNT];
	struct intern strings, identities;
	VEC(struct change) changes; /* the largest first */
};

static inline void moments_add(struct moments *sum, struct moments more)
{
	sum->samples += more.samples;
	sum->weight = saturating_add(sum->weight, more.weight);
	sum->squares += more.squares;
}

static inline double diff_percent(const struct diff *diff, const struct moments *sums,
				  enum side side)
{
	return percent_of(sums[side].weight, diff->wholes[side].weight);
}

/* Fills in the amount and the p-value from the sums, for one of count tests. */
void diff_judge(const struct diff *diff, struct change *change, size_t count);

static inline bool is_significant(const struct diff *diff, const struct change *change)
{
	return change->p_value < diff->options.error_rate;
}

/* Its strings are kept in the table, so that equal ones are equal pointers. */
MUST_CHECK struct error *diff_identify(struct intern *strings, const struct profile *profile,
				       uint32_t context, uint32_t function,
				       struct function_identity *out);
