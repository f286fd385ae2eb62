#pragma once

#include <xprof/resolver.h>

#include "guest/guest.h"
#include "kernel/host_kernel.h"
#include "kernel/hypervisor.h"
#include "user/tasks.h"

struct resolver_domain {
	struct domain_message message;
	struct guest_symbols *guest; /* NULL for the host */
};

/* Each part of the recording defines all sources and domains in order, so their ids are the feed's.
 */
struct resolver {
	struct resolver_options options;
	struct writer *writer;
	VEC(struct source_message) sources;
	VEC(struct resolver_domain) domains;
	uint64_t wall_offset; /* wall-clock time minus monotonic time */
	struct resolver_totals totals;

	struct tasks tasks;
	struct host_kernel kernel;
	struct hypervisor xen;
	bool on_xen;
	struct image unmapped, taskless, foreign;
};

void resolver_add_sample(struct resolver *resolver, const struct sample_message *sample);
