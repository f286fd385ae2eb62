/* Names of JIT code that a runtime gave late. */
#pragma once

#include <xprof/stream/reader.h>

/*
 * A program may tell the name of JIT code only after it was sampled. So a frame without a
 * symbol takes the one of its image that starts at its offset. The part must be linked.
 */
MUST_CHECK struct error *late_names_apply(struct part *part);
