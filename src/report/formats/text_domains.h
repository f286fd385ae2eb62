/* The text report's tables about domains and their vCPUs. Each writes nothing if it has no rows. */
#pragma once

#include "grid.h"
#include "profile.h"

#define NOTHING "-"

static inline struct grid new_grid(const struct profile *profile)
{
	return (struct grid){ .limit = profile->request->columns,
			      .is_styled = profile->request->is_styled };
}

MUST_CHECK struct error *put_vcpus(const struct profile *profile, FILE *to);
MUST_CHECK struct error *put_waits(const struct profile *profile, FILE *to);
MUST_CHECK struct error *put_wakeups(const struct profile *profile, FILE *to);
MUST_CHECK struct error *put_settings(const struct profile *profile, FILE *to);
MUST_CHECK struct error *put_lifecycles(const struct profile *profile, FILE *to);
MUST_CHECK struct error *put_roles(const struct profile *profile, FILE *to);
MUST_CHECK struct error *put_costs(const struct profile *profile, FILE *to);
