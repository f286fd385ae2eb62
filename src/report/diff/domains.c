/* Pairs the domains of two profiles, with the times that Xen counted for them. */
#include "comparison.h"

#include <math.h>

/* How far a domain's weight may be from its running time, and still be taken for that count. */
#define COUNT_TOLERANCE 0.05

static uint64_t recorded_time(const struct profile *profile)
{
	uint64_t ns = 0;

	vec_each(recording, &profile->recordings)
		ns = saturating_add(ns, recording->recorded_ns);
	return ns;
}

struct error *diff_find_domain(struct diff *diff, const char *name, struct domain_change **out)
{
	const uint32_t key = intern_find(&diff->strings, name, strlen(name));
	uint64_t id = map_get(&diff->domain_ids, key);

	if (!id) {
		id = diff->domains.len + 1;
		TRY_ALLOC(vec_push(&diff->domains, (struct domain_change){ .name = name }) &&
			  map_put(&diff->domain_ids, key, id));
	}
	*out = BY_ID(diff->domains, id);
	return NULL;
}

/* A guest that rebooted has several accounts. */
struct error *diff_add_accounts(struct diff *diff, enum side side)
{
	const struct profile *profile = diff->inputs[side].profile;

	diff->inputs[side].elapsed_ns = recorded_time(profile);
	vec_each(id, &profile->account_order) {
		const struct account *account = BY_ID(profile->accounts, *id);
		const struct domain *domain = profile_domain(profile, account->domain);
		struct domain_change *change;
		const char *name;

		if (!account->vcpus.len)
			continue;
		TRY(diff_name_domain(&diff->strings, domain, &name));
		TRY(diff_find_domain(diff, name, &change));

		struct domain_side *sums = &change->sides[side];

		sums->running_ns = saturating_add(sums->running_ns, account->running_ns);
		sums->waiting_ns = saturating_add(sums->waiting_ns, account->waiting_ns);
		sums->blocked_ns = saturating_add(sums->blocked_ns, account->blocked_ns);
		sums->domid = domain->domid;
		sums->has_times = true;
		vec_each(blame, &account->waited_for)
			TRY_ALLOC(vec_push(&sums->waited_for, *blame));
		change->is_waiting_sampled |= account_is_sampled(account);
	}
	vec_each(change, &diff->domains)
		blames_merge(&change->sides[side].waited_for);
	return NULL;
}

static bool is_counted(const struct domain_side *side)
{
	return side->has_times && fabs((double)side->sum.weight - (double)side->running_ns) <=
					  COUNT_TOLERANCE * (double)side->running_ns;
}

void diff_check_counts(struct diff *diff)
{
	for (int side = 0; side < SIDE_COUNT; side++) {
		uint64_t counted = 0;

		vec_each(change, &diff->domains) {
			struct domain_side *sums = &change->sides[side];

			sums->is_counted = unit_is_time(diff->unit) && is_counted(sums);
			counted = saturating_add(counted, sums->is_counted ? sums->sum.weight : 0);
		}
		diff->inputs[side].is_counted =
			(double)counted >=
			(1 - COUNT_TOLERANCE) * (double)diff->wholes[side].weight;
	}
}
