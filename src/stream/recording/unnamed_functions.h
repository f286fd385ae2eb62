/* Functions of which the recorder knew only the bounds. */
#pragma once

#include <xprof/base/arena.h>
#include <xprof/stream/reader.h>

/* Gives each its name if that came later, and else a label. The part must be linked. */
MUST_CHECK struct error *unnamed_functions_label(struct part *part, struct arena *strings);
