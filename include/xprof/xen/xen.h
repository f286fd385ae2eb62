/* Everything that talks to Xen. In a build without Xen, xen_open explains that. */
#pragma once

#include <xprof/base/image_options.h>
#include <xprof/stream/counts.h>
#include <xprof/stream/request.h>
#include <xprof/stream/source.h>

enum xen_source {
	XEN_SOURCE_XENOPROF = 1 << 0,
	XEN_SOURCE_VCPU = 1 << 1,
};

#define DEFAULT_POLL_FREQUENCY 199

/* What the vcpu source's polls of busy guests have cost, over all guests. */
struct poll_costs {
	uint64_t polls;
	uint64_t spent_ns; /* by the collector */
	uint64_t paused_ns;
	double highest_paused_percent, allowed_percent; /* of one guest's time */
};

struct xen_options {
	unsigned int sources;  /* enum xen_source; 0 chooses */
	bool prefers_xenoprof; /* when it chooses, as a hardware event or an image of Xen does */
	event_vec events;      /* the hardware events asked for; none means cycles */
	struct rate rate;
	uint64_t guest_frequency; /* 0: paced by the cost to each guest */
	bool keeps_budget;	  /* even at a given frequency, which is then only the highest */
	bool guest_memory;
	bool stacks;
	bool off_cpu;
	bool trace;
	bool is_trial; /* only shows what can be read: tasks and stacks are read without a pause */
	bool rotates;  /* the recording is a long one, in segments */
	const struct image_options *images;
	struct poll_costs *costs; /* if not NULL, it is added to */
};

struct xen_guest {
	uint32_t domid;
	const char *name, *uuid;
	size_t position;	 /* in the list; SIZE_MAX if "all" took it during the recording */
	const char *booted_from; /* the kernel that xenstore or xl names, or "" */
};

/* Called on the collector's thread, as each guest that is profiled comes and goes. */
struct guest_hooks {
	/* Lets the resolver open the guest's image: *given if it sets that, or else booted_from. */
	struct error *(*offer_image)(void *context, const struct xen_guest *guest,
				     const char **given);
	void (*withdraw_image)(void *context, const char *path);
	void *context;
};

struct xen;

/* The releases that this build can profile guests on, as "4.13 to 4.22"; NULL without Xen. */
const char *xen_known_releases(void);

/* It needs no privilege. False in a build without Xen. */
bool xen_is_dom0(void);

/*
 * Undoes what recorders that were killed along with their guardians have left in Xen, and says how
 * many there were. It costs one failed open where there are none.
 */
MUST_CHECK struct error *xen_recover(size_t *recorders);

/* In dom0, tells the resolver which Xen runs, for a recording that does not open it. */
void xen_announce(struct feed *feed);

/* The physical CPUs that are online; 0 outside dom0, or if Xen may not be asked. */
uint32_t xen_count_cpus(void);

/*
 * In dom0, adds the sources of Xen's counts of dom0's own time, and of the causes of waiting. Add
 * them before the samplers. xen may be NULL.
 */
MUST_CHECK struct error *xen_add_dom0_clock(struct feed *feed, struct xen *xen,
					    source_vec *sources);

/* In dom0, adds a source that tells the resolver which domains and processes serve which guests. */
MUST_CHECK struct error *xen_add_backends(struct feed *feed, source_vec *sources);

/* Starts the guardian, so call it before any thread. The options must outlive the result. */
MUST_CHECK struct error *xen_open(const struct xen_options *options, struct feed *feed,
				  struct xen **out);

/* Destroy its sources first. */
void xen_destroy(struct xen *xen);

/*
 * Follows the guests of a --passive-domains list from now on, and tells the resolver of each.
 * *positions is the length of the list, with "all" standing for the guests that run now.
 */
MUST_CHECK struct error *xen_choose_guests(struct xen *xen, const char *list,
					   struct guest_hooks hooks, size_t *positions);

/* Whether this id, name or UUID is that of a guest which is profiled, or would be if it came. */
bool xen_may_follow(const struct xen *xen, const char *word);

/* Adds the sources. *takes_events says whether xenoprof counts the options' events. */
MUST_CHECK struct error *xen_add_sources(struct xen *xen, source_vec *sources, bool *takes_events);

/* The CPU time of each domain, dom0 among them. */
struct xen_times;

MUST_CHECK struct error *xen_times_create(struct xen_times **out);
void xen_times_destroy(struct xen_times *times);
DEFINE_CLEANUP(xen_times)

/* A domain takes its clock with it, so what it uses after the last look is never known. */
MUST_CHECK struct error *xen_times_look(struct xen_times *times);

/*
 * Looks, and replaces out with the time used since the last read, or since the domain began. The
 * causes of waiting are valid until the next read.
 */
MUST_CHECK struct error *xen_times_read(struct xen_times *times, domain_time_vec *out);

struct xenoprof_offer {
	const char *cpu_type; /* Xen's name for the PMU */
	size_t counters;      /* 0 if only a session can tell */
};

/* What xenoprof has on this host, or why it is not to be had. It changes nothing in Xen. */
MUST_CHECK struct error *xen_ask_xenoprof(struct xenoprof_offer *offer);
bool xenoprof_takes(const struct xenoprof_offer *offer, const struct event *event);

/* Serves the broker; safe on another thread. */
MUST_CHECK struct error *xen_serve_guest(void *context, const struct request *request,
					 struct guest_window *window, int *fd);
