/* How a guest ended, from its flags in the lists of domains until it vanished. */
#pragma once

#include <xprof/stream/domain_events.h>
#include <xprof/stream/feed.h>

/* All zeroes is a new one. */
struct guest_ending {
	uint32_t how;	       /* if it vanished now; an enum lifecycle, or 0 */
	uint64_t shut_down_at; /* 0 unless it is shut down */
	bool was_sent;
};

/* flags are XEN_DOMINF_*, of a zombie too. */
void guest_ending_note(struct guest_ending *ending, uint32_t flags, uint64_t now);

/* A toolstack may keep a guest that has shut down for good. */
bool guest_ending_is_final(const struct guest_ending *ending);

/* Only the first call sends it. domain is the id in the feed. */
void guest_ending_send(struct guest_ending *ending, struct feed *feed, uint32_t domain);

void guest_start_send(struct feed *feed, uint32_t domain);
