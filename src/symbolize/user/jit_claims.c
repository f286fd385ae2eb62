/* Checks the names already given to JIT code against entries that are read later. */
#include "jit_claims.h"

bool jit_claims_add(struct jit_claims *claims, struct jit_claim claim)
{
	uint64_t index = claim.is_late ? 0 : map_get(&claims->by_function, claim.function);

	if (!index)
		return vec_push(&claims->all, claim) &&
		       (claim.is_late ||
			map_put(&claims->by_function, claim.function, claims->all.len));

	struct jit_claim *known = &claims->all.data[index - 1];

	known->lowest = MIN(known->lowest, claim.lowest);
	known->highest = MAX(known->highest, claim.highest);
	known->sampled_at = MAX(known->sampled_at, claim.sampled_at);
	return true;
}

/* The last one takes its place. If its index cannot be noted, it may be claimed twice. */
static void remove_claim(struct jit_claims *claims, size_t index)
{
	struct jit_claim *claim = &claims->all.data[index];

	if (!claim->is_late)
		map_remove(&claims->by_function, claim->function);
	*claim = claims->all.data[--claims->all.len];
	if (index < claims->all.len && !claim->is_late &&
	    !map_put(&claims->by_function, claim->function, index + 1))
		map_remove(&claims->by_function, claim->function);
}

void jit_claims_review(struct jit_claims *claims, const struct jit_table *table, size_t first_new,
		       uint64_t settled_at, jit_claim_handler *withdraw, void *context)
{
	for (size_t i = claims->all.len; i--;) {
		const struct jit_claim *claim = &claims->all.data[i];
		bool is_contradicted = jit_table_has_rival(
			table, first_new, table->functions.data[claim->function].name,
			claim->lowest, claim->highest, claim->sampled_at);

		if (is_contradicted)
			withdraw(context, claim);
		if (is_contradicted || claim->sampled_at < settled_at)
			remove_claim(claims, i);
	}
}

struct error *jit_claims_compact_table(struct jit_claims *claims, struct jit_table *table,
				       uint64_t horizon)
{
	AUTO_FREE uint32_t *places = calloc(table->functions.len, sizeof(*places));
	bool fits = true;

	TRY_ALLOC(places);
	vec_each(claim, &claims->all)
		places[claim->function] = 1;
	TRY(jit_table_compact(table, horizon, places));
	map_deinit(&claims->by_function);
	vec_each(claim, &claims->all) {
		claim->function = places[claim->function] - 1;
		fits &= claim->is_late || map_put(&claims->by_function, claim->function,
						  (size_t)(claim - claims->all.data) + 1);
	}
	return fits ? NULL : error_no_memory();
}

void jit_claims_drop_late(struct jit_claims *claims)
{
	for (size_t i = claims->all.len; i--;)
		if (claims->all.data[i].is_late)
			remove_claim(claims, i);
}

void jit_claims_deinit(struct jit_claims *claims)
{
	vec_deinit(&claims->all);
	map_deinit(&claims->by_function);
}
