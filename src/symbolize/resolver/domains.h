/* The domains of a recording, and the messages about guests. */
#pragma once

#include "guest/guest.h"

struct resolver;

struct resolver_domain {
	struct domain_message message;
	struct guest_symbols *guest; /* NULL for the host */
};

/* Each part of the recording defines them all in order, so their ids are the feed's. */
struct domains {
	struct resolver_domain *data;
	size_t len, cap;
};

MUST_CHECK struct error *domains_handle(struct resolver *resolver, const struct message *message);
MUST_CHECK struct error *domains_prepare(struct resolver *resolver);
void domains_begin_part(struct resolver *resolver);
void domains_deinit(struct resolver *resolver);

/* NULL for the host. */
struct guest_symbols *resolver_guest(const struct resolver *resolver, uint32_t domain);
