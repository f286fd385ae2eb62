/* Adds a part's samples to the profile's entries and tables. */
#pragma once

#include "translate.h"

/*
 * Samples that the profile need not tell apart. They are summed first and entered
 * together, in the order of their stacks, which spares each sample a search of several tables.
 */
struct pool {
	uint64_t weight;
	uint32_t samples;
	uint32_t context : 31; /* of the part; one of those that come to the same */
	bool is_uneven : 1;    /* its samples differ in weight */
};

/* All zeroes but for the translator is a new one. */
struct sample_adder {
	struct translator *translator;
	struct map entries;	/* by context and node */
	VEC(struct pool) pools; /* by the part's stacks; empty if samples are wanted one by one */
	bool pools_frames; /* they are by innermost frames instead, and take no cut stack, or wait
			    */
	u32_vec pool_contexts; /* by the part's contexts; 0 until one is met */
	struct intern kinds;   /* of contexts */
	u32_vec kind_contexts; /* the first of each kind */
};

/* Call after the translator has begun the part. */
MUST_CHECK struct error *sample_adder_begin_part(struct sample_adder *adder);
MUST_CHECK struct error *sample_adder_add(struct sample_adder *adder, const struct batch *batch);
MUST_CHECK struct error *sample_adder_end_part(struct sample_adder *adder);
void sample_adder_deinit(struct sample_adder *adder);

/* Adds the profile's entry for that context and node, if it has none. */
MUST_CHECK struct error *sample_adder_find_entry(struct sample_adder *adder, uint32_t context,
						 uint32_t node, uint32_t *id);
