/* The time series of --interval, for the text and JSON reports. */
#pragma once

#include "profile.h"

/* A plot for each domain, the worst intervals, and then all of them. */
MUST_CHECK struct error *put_intervals_as_text(const struct profile *profile, FILE *to);

/* The items of an array, without its brackets. */
MUST_CHECK struct error *put_intervals_as_json(const struct profile *profile, FILE *to);
