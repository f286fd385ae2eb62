/* Keeps the list of guests in step with the domains that Xen has. */
#pragma once

#include <xprof/xen/xen.h>

#include "domains.h"
#include "selection.h"
#include "store.h"

enum watch_state {
	WATCH_UNBORN,  /* being built or restored: its name and kernel may yet change */
	WATCH_UNNAMED, /* it may be one that is left out, but xenstore does not say */
	WATCH_PASSED_OVER,
	WATCH_FOLLOWED,
	WATCH_LEFT_OUT, /* for good */
};

struct known_domain {
	struct domain_key key;
	enum watch_state state;
	uint64_t cpu_time;
	uint64_t seen_at;    /* the number of the last listing that had it */
	struct guest *guest; /* if it is followed */
};

struct watch {
	struct selection selection;
	struct guest_hooks hooks;
	struct store store;
	domain_info_vec listed;
	uint64_t listings;
	VEC(struct known_domain) known;
	VEC(bool) came;	  /* for each word of the selection */
	u32_vec departed; /* feed ids whose end the resolver has yet to be told of */
	uint64_t names_read_at;
};

void watch_deinit(struct watch *watch);

/* Whether a listed name has had no guest so far. */
bool watch_is_waiting(const struct watch *watch);

MUST_CHECK struct error *watch_source_create(struct xen *xen, struct source **out);
