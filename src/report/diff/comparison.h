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

struct domain_side {
	uint64_t running_ns, waiting_ns, blocked_ns;
	blame_vec waited_for;
	struct moments sum; /* of its samples */
	uint32_t domid;
	bool has_times;
	bool is_counted; /* that sum's weight is Xen's count of its running time */
};

struct domain_change {
	const char *name; /* as in a function_identity */
	struct domain_side sides[SIDE_COUNT];
	bool is_waiting_sampled;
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
	uint64_t elapsed_ns;
	bool is_counted; /* as a domain_side, for the whole */
};

struct diff {
	struct diff_options options;
	struct diff_input inputs[SIDE_COUNT];
	const char *event, *unit;
	struct moments wholes[SIDE_COUNT];
	struct intern strings, identities;
	VEC(struct change) changes; /* the largest first */
	VEC(struct domain_change) domains;
	struct map domain_ids; /* by the ids of their names in strings */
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

/* Fills in the amount and the p-value from the sums, for one of count tests. domain may be NULL. */
void diff_judge(const struct diff *diff, struct change *change, const char *domain, size_t count);

static inline bool is_significant(const struct diff *diff, const struct change *change)
{
	return change->p_value < diff->options.error_rate;
}

/* domains.c. A pointer to a domain holds until the next is found. */
MUST_CHECK struct error *diff_find_domain(struct diff *diff, const char *name,
					  struct domain_change **out);
MUST_CHECK struct error *diff_add_accounts(struct diff *diff, enum side side);
void diff_check_counts(struct diff *diff);

MUST_CHECK struct error *diff_name_domain(struct intern *strings, const struct domain *domain,
					  const char **out);

/* Its strings are kept in the table, so that equal ones are equal pointers. */
MUST_CHECK struct error *diff_identify(struct intern *strings, const struct profile *profile,
				       uint32_t context, uint32_t function,
				       struct function_identity *out);
