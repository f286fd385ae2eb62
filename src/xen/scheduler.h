/* Reads how Xen schedules domains. Each function returns false, with errno, on failure. */
#pragma once

#include "domains.h"

#define MAX_PHYSICAL_CPUS 4096

struct cpu_mask {
	uint8_t bits[MAX_PHYSICAL_CPUS / 8];
};

static inline bool cpu_mask_has(const struct cpu_mask *mask, uint32_t cpu)
{
	return cpu < MAX_PHYSICAL_CPUS && (mask->bits[cpu / 8] >> cpu % 8 & 1);
}

/* Each pool has its own scheduler. A domain's pool is in its domain_info. */
struct cpu_pool {
	uint32_t scheduler; /* XEN_SCHEDULER_* */
	struct cpu_mask cpus;
};

bool cpu_pool_read(const struct xen_handles *handles, uint32_t id, struct cpu_pool *pool);

struct domain_share {
	uint16_t weight;
	uint16_t cap; /* in percent of one CPU; 0 for none */
};

/* The scheduler is that of the domain's pool. Only credit and credit2 have these: EOPNOTSUPP. */
bool domain_share_read(const struct xen_handles *handles, uint32_t domid, uint32_t scheduler,
		       struct domain_share *share);

struct vcpu_affinity {
	struct cpu_mask hard, soft; /* either may have CPUs that are offline or in another pool */
};

bool vcpu_affinity_read(const struct xen_handles *handles, uint32_t domid, uint32_t vcpu,
			struct vcpu_affinity *affinity);
