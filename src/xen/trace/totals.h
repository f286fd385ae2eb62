/* Sends what the trace has shown of a vCPU. What does not fit in the ring goes with the next. */
#pragma once

#include "accounting.h"
#include "session.h"

struct traced_vcpu {
	const struct guest *guest; /* NULL for dom0 */
	struct domain_key domain;
	uint32_t index;
	bool was_online;
	enum run_state seed;
	uint32_t seed_cpu;
	struct vcpu_totals account;
};

static inline uint32_t key_of(const struct traced_vcpu *vcpu)
{
	return vcpu_key(vcpu->domain.domid, vcpu->index);
}

/* Sets the seed and its CPU to what Xen says now. A vCPU that is parked seems to be waiting. */
void traced_vcpu_ask(const struct xen_handles *handles, struct traced_vcpu *vcpu);

struct totals_sender {
	struct xen *xen;
	struct accounting *accounting;
	uint32_t sources[TALLY_KIND_COUNT];
	uint64_t drained_at; /* about the time of the latest record */
};

void totals_send(const struct totals_sender *sender, struct traced_vcpu *vcpu);
