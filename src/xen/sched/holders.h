/* The time for which each domain held the physical CPU that one vCPU wanted. */
#pragma once

#include <xprof/base/vec.h>
#include <xprof/stream/records.h>

struct holder {
	uint32_t domid;
	uint32_t cpu; /* NO_NUMBER if it held several */
	uint64_t time;
};

typedef VEC(struct holder) holder_vec;

/* If memory runs out, that time is left without a cause. */
static inline void holders_add(holder_vec *holders, struct holder more)
{
	vec_each(holder, holders) {
		if (holder->domid != more.domid)
			continue;
		holder->cpu = holder->cpu == more.cpu ? more.cpu : NO_NUMBER;
		holder->time += more.time;
		return;
	}
	if (more.time && vec_reserve(holders, holders->len + 1))
		holders->data[holders->len++] = more;
}
