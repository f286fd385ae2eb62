/* Adds up trace records for chosen vCPUs. Times are in ticks of the TSC, but for latencies. */
#pragma once

#include <xprof/base/intern.h>
#include <xprof/base/map.h>
#include <xprof/stream/domain_events.h>
#include <xprof/stream/domain_message.h>

#include "buffers.h"
#include "codes.h"
#include "occupancy.h"

/* The first four are Xen's. */
enum run_state {
	STATE_RUNNING,
	STATE_WAITING,
	STATE_BLOCKED,
	STATE_OFFLINE, /* or paused, parked by a cap, or waiting for a device model */
	STATE_UNKNOWN,
};

/* Interned. */
struct exit_site {
	uint64_t ip; /* of the guest; 0 if it is not known */
	uint64_t operand;
	uint32_t code;
	uint32_t operand_kind;
};

/* A guest picks its sites. Beyond this many, a vCPU's exits are told apart only by their codes. */
#define EXIT_SITES_MAX 1024

struct exit_total {
	uint64_t ticks;
	uint32_t count;
};

/* The owner takes the totals and empties them. */
struct vcpu_totals {
	uint64_t times[STATE_UNKNOWN];
	holder_vec holders;
	uint64_t parked; /* the time offline that no hypercall ended, as when a cap is refilled */
	struct map latencies; /* counts of wake-ups but the slowest, by rounded nanoseconds */
	struct slowest_wakeups slowest; /* their times are in ticks */
	struct intern exit_sites;
	VEC(struct exit_total) exits; /* by site */
	uint32_t hypercalls[HYPERCALL_CODES];

	enum run_state state;
	uint32_t cpu; /* that it was last on; NO_NUMBER if that is not known */
	uint64_t changed_at, counted_to, explained_to;
	uint64_t unsettled[STATE_UNKNOWN]; /* a loss may yet show them to be wrong */
	uint64_t woken_at;		   /* 0 once it has run */

	bool in_exit;
	struct exit_site exit;
	uint64_t exit_ticks;
	uint64_t exit_resumed_at; /* 0 while the vCPU is off its CPU */
};

struct accounting {
	bool is_svm;
	uint32_t tsc_khz;
	struct map accounts; /* by vcpu_key */
	VEC(struct occupancy) cpus;
	uint64_t now; /* of the latest record */
	uint64_t lost;
	bool has_gaps; /* states are unknown; the owner clears it once it has given them */
};

static inline uint64_t accounting_ns(const struct accounting *accounting, uint64_t ticks)
{
	return (uint64_t)((__uint128_t)ticks * NS_PER_MS / accounting->tsc_khz);
}

MUST_CHECK bool accounting_init(struct accounting *accounting, size_t cpus, uint32_t tsc_khz,
				bool is_svm);

/* It closes the accounts that are open. */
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

/*
 * Explains the wait that a vCPU is in, so far. If it is offline, only the owner can learn why: then
 * that time is returned.
 */
uint64_t accounting_explain(struct accounting *accounting, uint32_t key);

/* Once every vCPU's wait has been explained, the CPUs' histories are no longer needed. */
void accounting_drop_history(struct accounting *accounting);
