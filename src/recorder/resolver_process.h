/* The second process of a recording: confined, it reads the ring and writes the recording. */
#pragma once

#include <xprof/recorder/recorder.h>

/* In memory that it shares with the collector. Complete once it has exited. */
struct resolver_outcome {
	struct recorder_totals totals;
	struct packed_error error;
	uint32_t has_told_user; /* of the error; no bool, as any bits may be there */
};

struct resolver_process {
	const struct recorder_options *options;
	const struct machine_def *machine;
	struct ring *ring;
	struct stack_ends *stack_ends;
	size_t helpers; /* threads that walk stacks */
	struct resolver_outcome *outcome;
	struct broker_link link;
	int doorbell; /* it answers MESSAGE_PREPARE and MESSAGE_END here, with one byte */
	int output;   /* from the sink */
};

/* Call in the child. */
_Noreturn void resolver_process_run(const struct resolver_process *process);
