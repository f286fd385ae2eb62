/* What a task that is off the CPU waits for, as the kernel's functions in its stack tell. */
#pragma once

#include <xprof/stream/records.h>

#define OFF_CPU_EVENT "off-cpu"

/* The numbers are part of the format. */
enum wait_kind {
	WAIT_NONE = 0, /* the sample is not of a wait */
	WAIT_OTHER = 1,
	WAIT_DISK = 2,
	WAIT_NETWORK = 3,
	WAIT_LOCK = 4,
	WAIT_TIMER = 5,
	WAIT_RUNNABLE = 6, /* for a CPU of its own domain */
	WAIT_POLL = 7,	   /* for any of several descriptors */
	WAIT_PIPE = 8,
	WAIT_CHILD = 9,
	WAIT_KIND_COUNT,
};

/* A context keeps it among its flags. */
#define CONTEXT_WAIT_SHIFT 8
#define CONTEXT_WAIT_MASK 0xffU

static inline uint32_t wait_as_flags(enum wait_kind kind)
{
	return (uint32_t)kind << CONTEXT_WAIT_SHIFT;
}

/* One from a later release is WAIT_OTHER. */
static inline enum wait_kind wait_in_flags(uint32_t flags)
{
	const uint32_t kind = flags >> CONTEXT_WAIT_SHIFT & CONTEXT_WAIT_MASK;

	return kind < WAIT_KIND_COUNT ? kind : WAIT_OTHER;
}

/* NULL for WAIT_NONE. */
const char *wait_name(enum wait_kind kind);

/* WAIT_NONE if it does not tell. Of a stack's functions, the innermost that does is right. */
enum wait_kind wait_in_function(const char *name);

/* Every wait ends in these, so a stack leaves out those that are innermost, unless it is all. */
bool is_scheduler_function(const char *name);

/* Whether a kernel thread that waits so has nothing to do, and its samples are idle. */
static inline bool wait_is_for_work(enum wait_kind kind)
{
	return kind != WAIT_DISK && kind != WAIT_LOCK && kind != WAIT_RUNNABLE;
}
