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

/* A frame's functions in run_functions: the physical one, then those inlined in it. */
struct function_run {
	size_t first, count;
};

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
	translated_vec stacks;	 /* to nodes, if the profile keeps stacks */
	u32_vec outermost;	 /* stacks, to the images of their roots; empty while few are cut */
	size_t steps_outwards;	 /* taken to find roots without that */
	VEC(struct function_run) frames; /* to functions, if lines or inlines are wanted */
	translated_vec run_functions;

	/* These find what earlier parts have added to the profile. */
	struct intern table_keys, stream_keys, account_keys;
	struct intern setups;	   /* of streams */
	u32_vec first_streams;	   /* by setup */
	struct map forks;	   /* of its nodes */
	struct map guest_accounts; /* of the present part; see backends.c */

	u32_vec path;
	struct buffer name;
};

/* Starts on a part of the profile's latest recording. */
MUST_CHECK struct error *translator_begin_part(struct translator *translator,
					       const struct part *part);
void translator_deinit(struct translator *translator);

/* Fills in translator->contexts at the id. */
MUST_CHECK struct error *translate_context(struct translator *translator, uint32_t id);

/* Gives the node, with the verdict on the innermost frame. */
MUST_CHECK struct error *translate_stack(struct translator *translator, uint32_t id,
					 struct translated *out);

/* The same for a frame by itself, in a profile that keeps no stacks. */
MUST_CHECK struct error *translate_root(struct translator *translator, uint32_t frame,
					struct translated *out);

/* Gives the innermost function of a frame. */
MUST_CHECK struct error *translate_function(struct translator *translator, uint32_t frame,
					    uint32_t *id);

/* Gives the context and the node for the unsampled weight of a stream and an account. */
MUST_CHECK struct error *translate_unsampled(struct translator *translator, uint32_t stream,
					     uint32_t account, uint32_t *context, uint32_t *node);

/* Changes the profile's context to the one that says where that stack of the part was cut. */
MUST_CHECK struct error *translate_cut(struct translator *translator, uint32_t stack,
				       uint32_t *context);
