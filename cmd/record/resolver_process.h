/* The second process of a recording: confined, it reads the ring and writes the file. */
#pragma once

#include <xprof/collector/machine.h>

#include "options.h"

struct written_totals {
	uint64_t samples, lost, bytes, segments;
};

struct resolver_process {
	const struct record_options *options;
	struct this_machine *machine;
	struct ring *ring;
	struct written_totals *totals; /* set before MESSAGE_END is answered */
	struct broker_link link;
	int doorbell; /* it answers MESSAGE_PREPARE and MESSAGE_END here, with one byte */
	int output;   /* the file, or with rotation the link to the segment store */
};

/* Call in the child. It says its own errors, and then exits with a failure. */
_Noreturn void resolver_process_run(const struct resolver_process *process);
