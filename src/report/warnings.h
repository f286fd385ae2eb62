/* The account of what a report lacks, each thing with its cause and its remedy. */
#pragma once

#include "profile.h"

MUST_CHECK struct error *warn_of_damage(struct profile *profile, const char *path,
					const struct damage *damage);

/* Everything else. Call it last. */
MUST_CHECK struct error *warn_of_what_is_missing(struct profile *profile);
