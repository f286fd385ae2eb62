/* One recorder's dealings with Xen, shared by the files of this folder. */
#pragma once

#include <xprof/xen.h>

#include "guard.h"
#include "handles.h"

/* Unchanged once announced, so that the broker's thread may read it. */
struct guest {
	struct incarnation incarnation;
	uint32_t id; /* in the feed */
	uint32_t vcpus;
	bool is_hvm;
	bool is_32_bit_pv;
	char name[256];
	char image[MESSAGE_PATH_BYTES];
};

struct xen {
	const struct xen_options *options;
	struct feed *feed;
	struct guard guard;
	struct xen_handles handles;
	VEC(struct guest) guests;
	bool lists_all; /* the list was "all" */
};

/* Tells the user that a guest has ended, and so has its part of the recording. */
void guest_has_gone(struct xen *xen, const struct guest *guest);

/* With probe set, xenoprof must also show within a moment that it delivers samples. */
MUST_CHECK struct error *xenoprof_source_create(struct xen *xen, bool probe, struct source **out);
MUST_CHECK struct error *vcpu_source_create(struct xen *xen, struct source **out);
