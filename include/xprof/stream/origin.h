/*
 * Where and when samples were taken. A source whose samples are not of this host as it runs now
 * says so in its first message.
 */
#pragma once

#include <xprof/stream/message.h>

enum origin_time {
	ORIGIN_NOW,	   /* so the tasks and the kernel can be asked what they have loaded */
	ORIGIN_THIS_BOOT,  /* earlier: inode numbers still hold, and JIT files may be there */
	ORIGIN_OTHER_BOOT, /* of this machine or of another */
};

/* Who recorded, and when by the wall clock. It tells the run's JIT files from those of others. */
struct origin_run {
	uint32_t user;
	uint64_t began, ended;
};

/* Which kernel ran, and where it lay. Its modules follow as mappings without a pid. */
struct origin_kernel {
	char release[80];
	struct build_id build_id; /* of size 0 if unknown */
	char anchor[32];	  /* a symbol at its start */
	uint64_t start, end;	  /* the anchor's address, or 0 if unknown; a bound on its code */
};

/* All zeroes is this host, now. Only then is the rest unused, as the resolver can find it out. */
struct origin {
	enum origin_time when;
	bool has_other_clock; /* than CLOCK_MONOTONIC, by which JIT files tell the time */
	uint64_t wall_offset; /* the time of day minus the messages' time */
	struct origin_run run;
	struct origin_kernel kernel;
};

struct origin_message {
	struct message header;
	struct origin origin;
};

static inline bool origin_is_past(const struct origin *origin)
{
	return origin->when != ORIGIN_NOW;
}
