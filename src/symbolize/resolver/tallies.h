/* The trace's counts of exits and hypercalls, as samples. */
#pragma once

#include <xprof/stream/domain_message.h>

#include "frames.h"

struct resolver;

/* In this part; 0 until one is needed. */
struct tally_images {
	uint32_t events[TALLY_KIND_COUNT];
	uint32_t operands[OPERAND_KIND_COUNT];
};

/*
 * The trace does not say which of a guest's programs ran. A program whose exits matter is often
 * polled right at them, so this keeps where recent polls found programs.
 */
struct polled_sites;

/* For a sample of a guest's program, whose frames have been found. */
void polled_sites_add(struct polled_sites **sites, const struct sample_message *sample,
		      const struct frames *frames);

void tallies_add(struct resolver *resolver, const struct tally_message *tally,
		 const struct polled_sites *sites);
