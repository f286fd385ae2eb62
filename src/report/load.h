/* Reads the request's inputs through the symbolizer and the filter, and sums them. */
#pragma once

#include "profile.h"

MUST_CHECK struct error *load_inputs(struct profile *profile);
