/* A guest's plan, as the broker's thread leaves it for the collector's. All zeroes is none. */
#pragma once

#include <pthread.h>

#include <xprof/stream/guest_request.h>

struct posted_plan {
	struct guest_plan plan;
	uint64_t root_frame; /* of plan.kernel_root, if there are levels */
	unsigned int levels;
};
