/*
 * Samples of a guest's threads that are off their CPUs. The first of each sleep has its stacks. One
 * without a snapshot is more time for that thread's last.
 */
#pragma once

#include <xprof/base/map.h>
#include <xprof/stream/message.h>
#include <xprof/stream/writer.h>

struct guest_symbols;

/* All zeroes is a new one. */
struct guest_sleeps {
	struct map last; /* from a tid to the ids of its context and stack, in this part */
	uint32_t part;
};

void guest_sleeps_deinit(struct guest_sleeps *sleeps);

/* The time is the recording's. */
void guest_sleeps_add(struct guest_symbols *guest, struct writer *writer,
		      const struct sample_message *sample, uint64_t time);
