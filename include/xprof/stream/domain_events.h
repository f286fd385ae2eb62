/* What happens to a domain, besides its samples: how Xen schedules it, and how it starts and ends.
 */
#pragma once

#include <xprof/base/buffer.h>
#include <xprof/stream/records.h>

/* The numbers of these enums are part of docs/format.md. A kind is its record's type. */
enum domain_event_kind {
	DOMAIN_EVENT_WAIT = 36,
	DOMAIN_EVENT_WAKEUPS = 37,
	DOMAIN_EVENT_SETTINGS = 38,
	DOMAIN_EVENT_LIFECYCLE = 39,
	DOMAIN_EVENT_SERVICE = 40,
};

enum wait_cause {
	WAIT_UNKNOWN = 0,
	WAIT_DOMAIN = 1, /* it held the physical CPU */
	WAIT_CAP = 2,
};

/* Part of a vCPU's waiting in the interval that ends at the event's time. */
struct vcpu_wait {
	uint32_t vcpu;
	uint32_t cpu; /* the physical one that it waited for, or NO_NUMBER */
	uint64_t interval_ns;
	uint64_t ns;
	uint32_t cause;
	uint32_t domid;	  /* for WAIT_DOMAIN; NO_NUMBER if that is withheld */
	const char *name; /* of that domain, or "" */
};

/* The sum of the waiting that had one cause. */
struct blame {
	uint32_t cause;
	uint32_t domid;	  /* as in a vcpu_wait */
	const char *name; /* NULL if there is none */
	uint64_t ns;
};

typedef VEC(struct blame) blame_vec;

/* Leaves one sum for each cause, the heaviest first. */
void blames_merge(blame_vec *blames);

/* Times from being woken to running. */
struct wakeup_latency {
	uint64_t ns;
	uint32_t count;
	uint64_t age; /* of one exact case: how long before the event's time it began; or 0 */
};

/* To the middle of its bucket. Each power of two has 16, so the error is at most 1 in 32. */
static inline uint64_t latency_round(uint64_t ns)
{
	const int dropped = 64 - __builtin_clzll(ns | 1) - 5;

	return dropped <= 0 ? ns : (ns >> (dropped - 1) | 1) << (dropped - 1);
}

#define SLOWEST_WAKEUPS 5

struct slow_wakeup {
	uint64_t time; /* when it was woken */
	uint64_t ns;
};

/* The slowest first; those that are not used have no ns. */
struct slowest_wakeups {
	struct slow_wakeup cases[SLOWEST_WAKEUPS];
};

/* Returns the case that has no room, which may be the new one. */
struct slow_wakeup slowest_wakeups_add(struct slowest_wakeups *slowest, struct slow_wakeup wakeup);

struct vcpu_wakeups {
	uint32_t vcpu;
	uint32_t count;
	const struct wakeup_latency *latencies;
};

/* In force from the event's time. An affinity is a list such as "0-2,5" for each vCPU, by spaces.
 */
struct sched_settings {
	const char *scheduler; /* "" if unknown */
	uint32_t weight;       /* 0 if the scheduler has none */
	uint32_t cap;	       /* in percent of a CPU; 0 for none */
	const char *hard_affinity, *soft_affinity;
};

enum lifecycle {
	LIFECYCLE_STARTED = 0,
	LIFECYCLE_ENDED = 1, /* and it was not seen how */
	LIFECYCLE_POWERED_OFF = 2,
	LIFECYCLE_REBOOTED = 3,
	LIFECYCLE_SUSPENDED = 4, /* to be saved or migrated */
	LIFECYCLE_CRASHED = 5,
	LIFECYCLE_WATCHDOG = 6,
	LIFECYCLE_SOFT_RESET = 7,
	LIFECYCLE_DESTROYED = 8,
	LIFECYCLE_COUNT,
};

enum domain_role {
	ROLE_STUB = 1, /* it runs the guest's device model */
	ROLE_DRIVER = 2,
};

struct domain_service {
	uint32_t role;
	struct served_guest guest;
};

struct domain_event {
	uint64_t time;
	uint32_t domain;
	uint32_t kind;
	union {
		struct vcpu_wait wait;
		struct vcpu_wakeups wakeups;
		struct sched_settings settings;
		uint32_t lifecycle;
		struct domain_service service;
	};
};

struct arena;
struct cursor;

/* The fields of its record after the time and the domain. */
void domain_event_encode(const struct domain_event *event, struct buffer *out);

/*
 * Fills in the rest of an event whose kind is set. What it points to is in the arena. It fails the
 * cursor if the bytes are malformed, and returns false if memory ran out.
 */
MUST_CHECK bool domain_event_decode(struct cursor *body, struct arena *arena,
				    struct domain_event *event);
