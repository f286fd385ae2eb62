/* Keeps the list of guests in step with the domains that Xen has. */
#pragma once

#include <xprof/xen/xen.h>

#include "domains.h"
#include "lifecycle.h"
#include "selection.h"
#include "store.h"
#include "vcpu/poll_timer.h"

/* Between lists, unless xenstore tells of changes and no guest's load needs watching. */
#define LIST_INTERVAL (100 * NS_PER_MS)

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
	struct guest *guest; /* if it is followed */
	struct guest_ending ending;
};

struct watch {
	struct selection selection;
	struct guest_hooks hooks;
	struct store store;
	domain_info_vec listed; /* the living guests, by id */
	uint64_t listed_at, listed_before;
	VEC(struct known_domain) known; /* one for each that is listed, in the same order */
	VEC(bool) came;			/* for each word of the selection */
	u32_vec departed;		/* feed ids whose end the resolver has yet to be told of */
	uint64_t names_read_at;

	struct source *source;
	struct poll_timer timer;
	uint64_t due;
	uint64_t cost;	/* of a list and of its reading, typically */
	uint64_t spent; /* on this one */

	/* A source that reads each list, once guests have come and gone. It may ask for more. */
	struct source *reader;
	struct error *(*read_list)(struct source *reader);
	uint64_t wanted_interval;
};

/* In the last list; or NULL. */
const struct domain_info *watch_find(const struct watch *watch, const struct guest *guest);

/* For a source that is awake anyway: if the next list is nearly due, it is made now. */
void watch_share_wake_up(struct watch *watch, uint64_t now);

/* Charges the host's budget for work on a list, from that time on. */
void watch_charge(struct xen *xen, uint64_t began);

void watch_deinit(struct watch *watch);

/* Whether a listed name has had no guest so far. */
bool watch_is_waiting(const struct watch *watch);

MUST_CHECK struct error *watch_source_create(struct xen *xen, struct source **out);
