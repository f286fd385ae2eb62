/* Perf maps that were written after the recording, as jcmd writes a running JVM's. */
#pragma once

#include <xprof/stream/reader.h>

#include "user/jit_file.h"

/* All zeroes is an empty one. */
struct late_maps {
	struct map by_process;
};

void late_maps_deinit(struct late_maps *maps);

/* Names the part's JIT code by them, and adds a note for each that was of use. */
MUST_CHECK struct error *late_maps_apply(struct late_maps *maps, struct part *part);
