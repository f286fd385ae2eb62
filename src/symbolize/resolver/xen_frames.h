/* Puts the time of a sample that is in a hypercall in the layer xen. */
#pragma once

#include "kernel/hypercalls.h"

struct resolver;

/* All zeroes is a new one. */
struct xen_frames {
	struct hypercall_image image;
	struct site_cache host_sites;
};

/* For a sample whose own frames and context are complete. */
void xen_frames_add(struct resolver *resolver, const struct sample_message *sample,
		    const struct context_def *context, struct frames *frames);

void xen_frames_deinit(struct xen_frames *frames);
