/* Words for the causes of waiting and for how guests end, which every layout shares. */
#pragma once

#include <stdio.h>

#include <xprof/stream/domain_events.h>

/* "batch", "its cap", "its own vCPUs" if the holder is the domain waiter. It may be untrusted. */
void append_blame(struct buffer *out, const struct blame *blame, uint32_t waiter);

/* The heaviest few, with their shares: "batch 97%, its cap 3%". They are sorted so. */
void append_blames(struct buffer *out, const blame_vec *blames, uint32_t waiter);

/* The field "waited_for", without a comma after it. */
void json_blames(const blame_vec *blames, FILE *to);

struct ending_words {
	const char *name;   /* in JSON */
	const char *phrase; /* after the guest's name */
};

extern const struct ending_words ending_words[LIFECYCLE_COUNT];
