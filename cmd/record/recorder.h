/* All that one run of xprof record holds. */
#pragma once

#include <xprof/collector/machine.h>
#include <xprof/collector/segment_store.h>
#include <xprof/stream/output.h>

#include "finisher.h"
#include "options.h"

struct recorder {
	struct record_options options;
	struct this_machine machine;
	struct output output;
	struct finisher finisher;
	struct written_totals *totals; /* shared with the resolver */
	struct ring ring;
	struct collector collector;
	struct broker *broker;
	struct segment_store *segment_store; /* with rotation, instead of output */
	struct xen *xen;
	pid_t resolver;
	bool begun;
	bool command_failed; /* to start */
};

/* Opens Xen if the options need it, and tells the resolver and the broker of the guests. */
MUST_CHECK struct error *recorder_open_xen(struct recorder *recorder);
