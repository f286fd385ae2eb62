/* The waits that hold a thread up, as against those of one that has nothing to do. */
#pragma once

#include "translate.h"

/* Of the waits in the profile's context, which have that stack of the part. */
MUST_CHECK struct error *stalls_add(struct translator *translator, uint32_t context, uint32_t stack,
				    struct tally tally);

/* Whether that much of it is work held up. */
bool stall_counts(const struct stall *stall, struct tally tally);
