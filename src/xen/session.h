/* One recorder's dealings with Xen, shared by the files of this folder. */
#pragma once

#include <xprof/xen.h>

#include "guard.h"
#include "handles.h"
#include "memory/plans.h"

/* One incarnation. Once it is announced only its plan changes. */
struct guest {
	struct incarnation incarnation;
	uint32_t id; /* in the feed */
	uint32_t vcpus;
	bool is_hvm;
	bool is_32_bit_pv;
	char name[256];
	char image[MESSAGE_PATH_BYTES];
	struct posted_plan plan; /* under xen_lock_guest */
};

struct xen {
	const struct xen_options *options;
	struct feed *feed;
	struct guard guard;
	struct xen_handles handles;
	struct plan_board plans;
	pthread_mutex_t lock; /* held to change guests, and by other threads to read it */
	VEC(struct guest) guests;
	bool lists_all; /* the list was "all" */
};

/* For any thread, by the id in the feed. Unless it gives NULL, call xen_unlock_guest soon. */
struct guest *xen_lock_guest(struct xen *xen, uint32_t id);
void xen_unlock_guest(struct xen *xen);

/* For any thread. False if that guest is not listed, or no longer. */
bool xen_copy_guest(struct xen *xen, uint32_t id, struct guest *copy);

/* Tells the user that a guest has ended, and so has its part of the recording. */
void guest_has_gone(struct xen *xen, const struct guest *guest);

/* With probe set, xenoprof must also show within a moment that it delivers samples. */
MUST_CHECK struct error *xenoprof_source_create(struct xen *xen, bool probe, struct source **out);
MUST_CHECK struct error *vcpu_source_create(struct xen *xen, struct source **out);
