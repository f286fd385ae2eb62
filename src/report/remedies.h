/* Each cause with the remedy that fits how the recording was made and what the report was given. */
#pragma once

#include "profile.h"

/* Why addresses in the image lack names or lines. */
void explain_reason(const struct profile *profile, const struct profile_image *image,
		    const struct reason *reason, struct buffer *line);

/* Why stacks of that stream end in the image. */
void explain_cut(const struct profile *profile, const struct profile_image *image,
		 const struct stream *stream, uint32_t cut, struct buffer *line);

void explain_unsampled(const struct stream *stream, uint32_t reason, struct buffer *line);

/* The option to change, such as "a lower -F". */
const char *rate_remedy(const struct stream *stream, bool more_often);

/* For a table without stacks. */
const char *stacks_remedy(const struct profile *profile, const struct table *table);
