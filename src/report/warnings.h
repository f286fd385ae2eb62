/* The account of what a report lacks, each thing with its cause and its remedy. */
#pragma once

#include "profile.h"

enum urgency {
	ORDINARY,
	URGENT,
};

/* A warning about one of several tables starts with its event. table may be NULL. */
MUST_CHECK PRINTF(4) struct error *warn(struct profile *profile, enum urgency urgency,
					const struct table *table, const char *format, ...);

/* An urgent warning, unless the profile has it already. */
MUST_CHECK PRINTF(2) struct error *warn_once(struct profile *profile, const char *format, ...);

/* An ordinary warning about that percentage of the table. The larger come first. */
MUST_CHECK PRINTF(4) struct error *warn_of_share(struct profile *profile, const struct table *table,
						 double percent, const char *format, ...);

MUST_CHECK struct error *warn_of_damage(struct profile *profile, const char *path,
					const struct damage *damage);

/* Everything else. Call it last: it puts them all in order. */
MUST_CHECK struct error *warn_of_what_is_missing(struct profile *profile);
