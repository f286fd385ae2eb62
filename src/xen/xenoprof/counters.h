/* Events as settings for xenoprof's counters. */
#pragma once

#include <xprof/stream/source.h>

#include "hypercall.h"

/* cpu_type is Xen's name for the PMU. What is the user's to fix is ERROR_BAD_COUNTER_SETTING. */
MUST_CHECK struct error *xenoprof_encode(const char *cpu_type, uint64_t cpu_hz,
					 const struct event *event, struct rate rate,
					 struct xenoprof_counter *counter);

/*
 * Puts each of count counters into a slot that can count its event, and disables the other slots.
 * owners gets each slot's index in counters, or NO_OWNER.
 */
#define NO_OWNER UINT8_MAX
MUST_CHECK struct error *xenoprof_assign(const char *cpu_type, size_t slots,
					 const struct event *events,
					 const struct xenoprof_counter *counters, size_t count,
					 uint8_t owners[XENOPROF_COUNTER_SLOTS]);

/* On AMD the NMI lands before Xen has fetched an HVM guest's address: it logs the last one. */
bool xenoprof_addresses_are_stale(bool is_hvm);
