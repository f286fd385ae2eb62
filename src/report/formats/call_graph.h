/* The tree of calls that follows the text report when it is asked for. */
#pragma once

#include "profile.h"

MUST_CHECK struct error *write_call_graph(const struct profile *profile, FILE *to);
