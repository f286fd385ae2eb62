/* Applies --keep-size and --keep-time to a folder of segments. */
#pragma once

#include "hook.h"

/* Takes the numbers of those that it deletes out of numbers, which is sorted. */
void prune_segments(const struct recorder_options *options, int folder, struct hook *hook,
		    u64_vec *numbers);
