/* Which vCPU has had each physical CPU, since the histories were last cut short. */
#pragma once

#include "sched/holders.h"

#define UNKNOWN_OCCUPANT UINT32_MAX
#define NO_OCCUPANT (UINT32_MAX - 1) /* between two vCPUs */

/* As Xen's records have it. */
static inline uint32_t vcpu_key(uint32_t domid, uint32_t vcpu)
{
	return domid << 16 | vcpu;
}

struct occupant_turn {
	uint64_t since;
	uint32_t key;
};

/* Start with occupancy_forget. */
struct occupancy {
	struct occupant_turn current;
	VEC(struct occupant_turn) earlier; /* in order of time */
	bool may_unpause; /* its occupant is in a hypercall that can make another vCPU runnable */
};

void occupancy_forget(struct occupancy *cpu, uint64_t tsc);

/* That vCPU is on the CPU, and if its occupant was not known, has been since then. */
void occupancy_confirm(struct occupancy *cpu, uint32_t key);

void occupancy_vacate(struct occupancy *cpu, uint32_t key, uint64_t tsc);
void occupancy_take(struct occupancy *cpu, uint32_t key, uint64_t tsc);

/* Adds the ticks for which others than the waiter had the CPU between two times. */
void occupancy_blame(const struct occupancy *cpu, uint32_t number, uint32_t waiter, uint64_t from,
		     uint64_t to, holder_vec *holders);
