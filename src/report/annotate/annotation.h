/* What xprof annotate knows of one function. */
#pragma once

#include <xprof/report/annotate.h>
#include <xprof/symbolize/code.h>

#include "profile.h"
#include "steps.h"

/* A function that has the wanted name. */
struct candidate {
	uint32_t function; /* in the profile */
	const char *mangled;
	uint64_t start;
	uint64_t samples;
};

/* The samples of one table at one offset in the function. */
struct hit {
	uint32_t table, offset;
	struct tally tally;
};

struct hot_line {
	struct code_place place;
	struct tally tally;
};

struct annotation {
	const char *symbol;
	uint64_t pick;
	struct profile *profile;
	struct map verdicts; /* by function: whether it has the wanted name */
	struct intern candidate_keys;
	VEC(struct candidate) candidates;
	struct map hit_ids;
	VEC(struct hit) hits;

	const struct function *function;
	const struct table *table;
	struct function_code code;
	struct tally total;
	VEC(struct hot_line) lines; /* heaviest first */
	step_vec steps;		    /* over the hits */
};

static inline struct tally step_tally(const struct annotation *annotation, const struct step *step)
{
	struct tally sum = { 0 };

	for (size_t i = 0; i < step->count; i++)
		tally_add(&sum, annotation->hits.data[step->first + i].tally);
	return sum;
}
