/* The domains of a recording, and the messages about guests. */
#pragma once

#include <xprof/stream/domain_message.h>

#include "backends.h"
#include "guest/guest.h"
#include "tallies.h"
#include "xen_frames.h"

struct resolver;

struct resolver_domain {
	uint32_t id; /* in the feed, and the alias by which the writer knows it */
	struct domain_message message;
	struct guest_symbols *guest; /* NULL for the host */
	struct buffer settings;	     /* the latest message of them, for each part to begin with */
	struct polled_sites *polled_sites; /* NULL until a program of an HVM guest is sampled */
};

struct domains {
	struct backends backends;
	struct xen_frames xen_frames;
	VEC(struct resolver_domain) live; /* in the order of their ids */
	uint32_t announced;
	bool prepared;
	struct file_store store;
	struct guest_allowance allowance;
	struct image foreign; /* zeroes until this part needs it */
	struct tally_images tally_images;
};

MUST_CHECK struct error *domains_handle(struct resolver *resolver, const struct message *message);
MUST_CHECK struct error *domains_prepare(struct resolver *resolver);

/* Reads what guests' processes have added to their perf maps and jitdumps. */
void domains_flush_jit(struct resolver *resolver, bool is_last);

/* Defines the domains that have not gone. */
void domains_begin_part(struct resolver *resolver);
void domains_deinit(struct resolver *resolver);

/* For a sample that Xen's vPMU took of a guest. It goes to a domain that stands for them all. */
void domains_add_foreign(struct resolver *resolver, const struct sample_message *sample);

/* Completes the context of a guest's sample, and remembers its place. */
void domains_note_sample(struct resolver *resolver, const struct sample_message *sample,
			 const struct frames *frames, struct context_def *context);

/* NULL for the host. */
struct guest_symbols *resolver_guest(const struct resolver *resolver, uint32_t domain);
