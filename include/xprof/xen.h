/* Everything that talks to Xen. In a build without Xen, xen_open explains that. */
#pragma once

#include <xprof/image_options.h>
#include <xprof/request.h>
#include <xprof/source.h>

enum xen_source {
	XEN_SOURCE_XENOPROF = 1 << 0,
	XEN_SOURCE_VCPU = 1 << 1,
};

struct xen_options {
	unsigned int sources; /* enum xen_source; 0 chooses */
	event_vec events;     /* the hardware events asked for; none means cycles */
	struct rate rate;
	uint64_t guest_frequency; /* 0: paced by the cost to each guest */
	bool guest_memory;
	bool stacks;
	bool trace;
	bool rotates; /* the recording is a long one, in segments */
	const struct image_options *images;
};

/* What a caller needs to know of a chosen guest. */
struct xen_guest {
	uint32_t domid;
	const char *name;
};

struct xen;

/* It needs no privilege. False in a build without Xen. */
bool xen_is_dom0(void);

/*
 * Undoes what recorders that were killed along with their guardians have left in Xen, and says how
 * many there were. It costs one failed open where there are none.
 */
MUST_CHECK struct error *xen_put_back(size_t *recorders);

/* Starts the guardian, so call it before any thread. The options must outlive the result. */
MUST_CHECK struct error *xen_open(const struct xen_options *options, struct feed *feed,
				  struct xen **out);

/* Destroy its sources first. */
void xen_destroy(struct xen *xen);

/* Chooses guests by a --passive-domains list, in its order. */
MUST_CHECK struct error *xen_choose_guests(struct xen *xen, const char *list);

/* False past the last one. */
bool xen_guest(const struct xen *xen, size_t index, struct xen_guest *guest);

/*
 * Tells the resolver of a chosen guest. Without an image, the kernel that xenstore says it was
 * booted from stands in. *offered is the path announced, or "".
 */
void xen_announce_guest(struct xen *xen, size_t index, const char *image, const char **offered);

/* Adds the sources. *takes_events says whether xenoprof counts the options' events. */
MUST_CHECK struct error *xen_add_sources(struct xen *xen, source_vec *sources, bool *takes_events);

/* Serves the broker; safe on another thread once the guests are announced. */
MUST_CHECK struct error *xen_serve_guest(void *context, const struct request *request,
					 struct guest_window *window, int *fd);
