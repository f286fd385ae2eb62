/* A guest's plan, as the broker's thread leaves it for the collector's. All zeroes is none. */
#pragma once

#include <pthread.h>

#include <xprof/stream/guest_request.h>

struct posted_plan {
	struct guest_plan plan;
	struct paging kernel; /* by plan.kernel_root, if it has levels */
};
