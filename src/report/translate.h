/*
 * Turns a part's ids into the profile's. Contexts, frames and stacks are translated when a sample
 * first needs them, so each is named and tested against the filter at most once a part.
 */
#pragma once

#include "profile.h"

struct translated {
	uint32_t id;	   /* in the profile; 0 until it is translated */
	uint32_t rejected; /* the kinds of filter that it fails */
};

typedef VEC(struct translated) translated_vec;

/* All zeroes but for the profile is a new one. The vectors are indexed by the part's ids. */
struct translator {
	struct profile *profile;
	const struct part *part;
	translated_vec sources;	 /* to streams */
	translated_vec domains;	 /* to accounts */
	u32_vec images;		 /* to images */
	translated_vec symbols;	 /* to functions */
	translated_vec unnamed;	 /* images, to the functions for their unknown addresses */
	translated_vec contexts; /* to contexts */
	translated_vec stacks;	 /* to nodes, with the verdict on the innermost frame */

	/* These find what earlier parts have added to the profile. */
	struct intern table_keys, stream_keys, account_keys;
	struct map nodes;

	u32_vec path;
	struct buffer name;
};

/* Starts on a part of the profile's latest recording. */
MUST_CHECK struct error *translator_begin_part(struct translator *translator,
					       const struct part *part);
void translator_deinit(struct translator *translator);

/* These fill in translator->contexts and translator->stacks at the id. */
MUST_CHECK struct error *translate_context(struct translator *translator, uint32_t id);
MUST_CHECK struct error *translate_stack(struct translator *translator, uint32_t id);
