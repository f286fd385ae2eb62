/* One recorder's dealings with Xen, shared by the files of this folder. */
#pragma once

#include <xprof/xen/xen.h>

#include "domains.h"
#include "guard.h"
#include "memory/plans.h"
#include "vcpu/host_budget.h"
#include "watch.h"

/* One boot of a guest. Once it has run only its plan changes. */
struct guest {
	struct domain_key key;
	uint32_t id; /* in the feed */
	uint32_t vcpus;
	bool is_hvm; /* or PVH */
	bool is_pvh;
	bool is_32_bit_pv;
	bool is_always_populated; /* though it is not PV */
	bool idles_on_cpu;	  /* its vCPUs do not block to wait for an interrupt */
	bool has_viridian_time;	  /* which stands still while the domain is paused */
	char name[256];
	struct uuid_text uuid;
	char image[MESSAGE_PATH_BYTES];
	struct posted_plan plan; /* under xen_lock_guest */
};

/* A source that is told when guests come and go, once it has started. */
struct guest_listener {
	struct source *source;
	/* All the CPU time of a newborn guest lies within the recording. */
	void (*arrive)(struct source *source, const struct guest *guest, bool is_newborn);
	/* The guest is freed after this. */
	void (*leave)(struct source *source, const struct guest *guest);
};

struct xen {
	const struct xen_options *options;
	struct feed *feed;
	struct guard guard;
	struct xen_handles handles;
	pthread_mutex_t lock; /* held to change guests, and by other threads to read it */
	VEC(struct guest *) guests;
	struct watch watch;
	struct host_budget budget;
	struct sched_source *sched; /* NULL unless the recording is of the whole host */
	VEC(struct guest_listener) listeners;
	bool times_are_traced; /* so the sampled ones are not sent */
};

struct domain_name {
	char text[256];
	bool is_known; /* if not, xenstore did not answer, and the text is made from the id */
};

struct domain_name domain_name(struct xen *xen, uint32_t domid);

/* The one that its users know, also while it migrates. */
struct uuid_text domain_uuid(struct xen *xen, const struct domain_info *info);

/* Lists a guest, and tells the resolver of it. */
MUST_CHECK struct error *guest_add(struct xen *xen, const struct domain_info *info,
				   const char *name, size_t position, struct guest **out);

/* For one that was added before it had run: its toolstack may have set it up only since. */
void guest_note_birth(struct xen *xen, struct guest *guest, const struct domain_info *info);
void guest_remove(struct xen *xen, struct guest *guest);

/* For any thread, by the id in the feed. Unless it gives NULL, call xen_unlock_guest soon. */
struct guest *xen_lock_guest(struct xen *xen, uint32_t id);
void xen_unlock_guest(struct xen *xen);

/* For any thread. False if that guest is not listed, or no longer. */
bool xen_copy_guest(struct xen *xen, uint32_t id, struct guest *copy);

/* Unless it was asked for by name, xenoprof must show within a moment that it delivers samples. */
MUST_CHECK struct error *xenoprof_source_create(struct xen *xen, struct source **out);

/* Without samples it still gives the times of vCPUs, and pauses nothing. */
MUST_CHECK struct error *vcpu_source_create(struct xen *xen, bool takes_samples,
					    struct source **out);

/* Reads what the threads of Linux guests wait for. It pauses nothing. */
MUST_CHECK struct error *threads_source_create(struct xen *xen, struct source **out);

/* The error is ERROR_TRACE_IN_USE if another program is reading Xen's trace. */
MUST_CHECK struct error *trace_source_create(struct xen *xen, struct source **out);
