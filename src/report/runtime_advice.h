/* The options without which a JVM, Node or Python does not tell a profiler what it runs. */
#pragma once

#include "profile.h"

/* The remedy for JIT code that nothing lists. */
void append_jit_options(const struct profile_image *image, struct buffer *line);

/* Warns where an interpreter's own functions stand for those of its program. */
MUST_CHECK struct error *warn_of_interpreters(struct profile *profile, uint32_t table);
