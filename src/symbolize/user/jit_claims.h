/*
 * The names that samples of JIT code were given, for as long as a line that has not been read yet
 * could contradict them: a runtime may buffer its file, and use an address again meanwhile.
 */
#pragma once

#include "jit_table.h"

struct jit_claim {
	uint32_t function;	  /* an index into the table */
	uint32_t part;		  /* of the recording, at its first sample */
	uint64_t lowest, highest; /* sampled addresses */
	uint64_t sampled_at;	  /* the last time; UINT64_MAX if any other name contradicts it */
	bool is_late;		  /* it names one frame, which was recorded without a name */
};

/* All zeroes is an empty one. */
struct jit_claims {
	VEC(struct jit_claim) all;
	struct map by_function; /* for those that are not late: an index, plus one */
};

typedef void jit_claim_handler(void *context, const struct jit_claim *claim);

/* False if memory ran out. */
MUST_CHECK bool jit_claims_add(struct jit_claims *claims, struct jit_claim claim);

/*
 * Withdraws those that the table's functions from first_new on contradict, and forgets those from
 * before settled_at, which no function that is still to come can.
 */
void jit_claims_review(struct jit_claims *claims, const struct jit_table *table, size_t first_new,
		       uint64_t settled_at, jit_claim_handler *withdraw, void *context);

/* Compacts the table but for the functions that are claimed, and follows those. */
MUST_CHECK struct error *jit_claims_compact_table(struct jit_claims *claims,
						  struct jit_table *table, uint64_t horizon);

/* For when their part of the recording has ended. */
void jit_claims_drop_late(struct jit_claims *claims);
void jit_claims_deinit(struct jit_claims *claims);
