/* Labels that tell apart the functions that share a name. */
#pragma once

#include <xprof/base/error.h>
#include <xprof/base/intern.h>

#include "match.h"

struct namesake {
	struct function_name function;
	const char *domain, *image; /* rows of other domains and images are apart anyway */
	const char *build;	    /* within one, an address is one function's */
	uint64_t id;		    /* the caller's */
	const char *label;	    /* the result */
};

typedef VEC(struct namesake) namesake_vec;

static inline void namesake_vec_deinit(namesake_vec *namesakes)
{
	vec_deinit(namesakes);
}

/*
 * A label is the name if that will do. If one build has it for several functions, the label has
 * their parameters, and if those are the same too, ADDRESS_MARK and the address, or for an
 * inlined function '@' and where it is declared. New labels are kept in strings.
 */
MUST_CHECK struct error *label_namesakes(namesake_vec *all, struct intern *strings);

/* In a file's own addresses where the recording has them. A kernel's are offsets. */
uint64_t file_address(const struct image_def *image, uint64_t offset);

/* What tells a symbol from its namesakes, or NO_ADDRESS. It is the same in every run of a build. */
uint64_t symbol_address(const struct image_def *image, const struct symbol_def *symbol);
