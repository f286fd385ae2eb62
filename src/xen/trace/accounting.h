/* Adds up trace records for chosen vCPUs. Times are in ticks of the TSC. */
#pragma once

#include <xprof/base/map.h>

#include "buffers.h"
#include "codes.h"

/* The first four are Xen's. */
enum run_state {
	STATE_RUNNING,
	STATE_WAITING,
	STATE_BLOCKED,
	STATE_OFFLINE, /* or paused */
	STATE_UNKNOWN,
};

struct exit_total {
	uint64_t ticks;
	uint32_t count;
};

/* The owner takes the totals and zeroes them. */
struct vcpu_totals {
	uint64_t times[STATE_UNKNOWN];
	struct exit_total exits[EXIT_CODES];
	uint32_t hypercalls[HYPERCALL_CODES];

	enum run_state state;
	uint64_t changed_at, counted_to;
	uint64_t unsettled[STATE_UNKNOWN]; /* a loss may yet show them to be wrong */

	bool in_exit;
	uint32_t exit;
	uint64_t exit_ticks;
	uint64_t exit_resumed_at; /* 0 while the vCPU is off its CPU */
};

struct accounting {
	bool is_svm;
	struct map accounts; /* by vcpu_key */
	u32_vec occupants;   /* a vcpu_key for each physical CPU */
	uint64_t now;	     /* of the latest record */
	uint64_t lost;
	bool has_gaps; /* states are unknown; the owner clears it once it has given them */
};

/* As Xen's records have it. */
static inline uint32_t vcpu_key(uint32_t domid, uint32_t vcpu)
{
	return domid << 16 | vcpu;
}

MUST_CHECK bool accounting_init(struct accounting *accounting, size_t cpus, bool is_svm);
void accounting_deinit(struct accounting *accounting);

/* The account is the caller's, and must stay in place until it is closed. */
MUST_CHECK bool accounting_open(struct accounting *accounting, uint32_t key,
				struct vcpu_totals *account);
void accounting_close(struct accounting *accounting, uint32_t key);

void accounting_enter(struct accounting *accounting, const struct trace_record *record);

/* What Xen said of a vCPU before the last pass over the buffers. It fills only what is unknown. */
void accounting_seed(struct accounting *accounting, uint32_t key, enum run_state state,
		     uint32_t cpu);

/* After a pass over the buffers: the first if nothing was lost, or else the second. */
void accounting_settle(struct accounting *accounting);
void accounting_forget(struct accounting *accounting);
