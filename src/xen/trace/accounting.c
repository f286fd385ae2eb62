/* Follows vCPUs through trace records: their runstates, waits, VM exits and hypercalls. */
#include "accounting.h"

#include <string.h>
#include <xen/trace.h>

#define STATE_BITS 0x330 /* of a runstate event: the old state, then the new */
/* Xen 4.19 gave SVM's exits the second number, and new names to both. */
#define EVENT_EXIT (TRC_HVM_ENTRYEXIT + 2)
#define EVENT_SVM_EXIT (TRC_HVM_ENTRYEXIT + 3)

static struct vcpu_totals *account_of(const struct accounting *accounting, uint32_t key)
{
	return map_get_pointer(&accounting->accounts, key);
}

bool accounting_init(struct accounting *accounting, size_t cpus, uint32_t tsc_khz, bool is_svm)
{
	*accounting = (struct accounting){ .is_svm = is_svm, .tsc_khz = tsc_khz };
	if (!vec_resize(&accounting->cpus, cpus))
		return false;
	accounting_forget(accounting);
	return true;
}

static void totals_deinit(struct vcpu_totals *account)
{
	vec_deinit(&account->holders);
	map_deinit(&account->latencies);
	intern_deinit(&account->exit_sites);
	vec_deinit(&account->exits);
}

void accounting_deinit(struct accounting *accounting)
{
	map_each(entry, &accounting->accounts)
		totals_deinit(account_of(accounting, (uint32_t)entry->key));
	map_deinit(&accounting->accounts);
	vec_each(cpu, &accounting->cpus)
		vec_deinit(&cpu->earlier);
	vec_deinit(&accounting->cpus);
}

bool accounting_open(struct accounting *accounting, uint32_t key, struct vcpu_totals *account)
{
	*account = (struct vcpu_totals){ .state = STATE_UNKNOWN,
					 .cpu = NO_NUMBER,
					 .counted_to = accounting->now,
					 .explained_to = accounting->now };
	accounting->has_gaps = true;
	return map_put_pointer(&accounting->accounts, key, account);
}

void accounting_close(struct accounting *accounting, uint32_t key)
{
	totals_deinit(account_of(accounting, key));
	map_remove(&accounting->accounts, key);
}

static void count_time(struct vcpu_totals *account, enum run_state state, uint64_t tsc)
{
	if (account->counted_to && tsc > account->counted_to)
		account->unsettled[state] += tsc - account->counted_to;
	account->counted_to = MAX(account->counted_to, tsc);
}

static void stop_exit_clock(struct vcpu_totals *account, uint64_t tsc)
{
	if (account->exit_resumed_at && tsc > account->exit_resumed_at)
		account->exit_ticks += tsc - account->exit_resumed_at;
	account->exit_resumed_at = 0;
}

/* Returns the time offline, if that is the state that lasted until then. */
static uint64_t explain(struct accounting *accounting, uint32_t key, enum run_state state,
			uint64_t tsc)
{
	struct vcpu_totals *account = account_of(accounting, key);
	/* If a change was missed, the state is counted only from the last pass on. */
	const uint64_t from = state == account->state ? account->explained_to : account->counted_to;

	account->explained_to = MAX(account->explained_to, tsc);
	if (!from || tsc <= from)
		return 0;
	if (state == STATE_WAITING && account->cpu < accounting->cpus.len)
		occupancy_blame(&accounting->cpus.data[account->cpu], account->cpu, key, from, tsc,
				&account->holders);
	return state == STATE_OFFLINE ? tsc - from : 0;
}

uint64_t accounting_explain(struct accounting *accounting, uint32_t key)
{
	return explain(accounting, key, account_of(accounting, key)->state, accounting->now);
}

void accounting_drop_history(struct accounting *accounting)
{
	vec_each(cpu, &accounting->cpus)
		cpu->earlier.len = 0;
}

static void count_wakeup(struct accounting *accounting, struct vcpu_totals *account, uint64_t tsc)
{
	const uint64_t ns = MAX(accounting_ns(accounting, tsc - account->woken_at), 1);
	const struct slow_wakeup quicker = slowest_wakeups_add(
		&account->slowest, (struct slow_wakeup){ account->woken_at, ns });
	const uint64_t bucket = latency_round(quicker.ns);

	account->woken_at = 0;
	if (bucket &&
	    !map_put(&account->latencies, bucket, map_get(&account->latencies, bucket) + 1))
		accounting->lost++;
}

/*
 * A record does not say why a vCPU went offline, but the one that ends that shows who did. A pause
 * or a device model's answer takes a hypercall. credit unparks from a timer, and credit2 lets the
 * vCPU run without making it runnable first.
 */
static void change_state(struct accounting *accounting, const struct trace_record *record)
{
	const uint32_t key = record->words[0];
	struct occupancy *cpu = &accounting->cpus.data[record->cpu];
	struct vcpu_totals *account = account_of(accounting, key);
	enum run_state from = record->event >> 8 & 3, to = record->event >> 4 & 3;

	if (to == STATE_RUNNING)
		occupancy_take(cpu, key, record->tsc);
	else if (from == STATE_RUNNING)
		occupancy_vacate(cpu, key, record->tsc);

	/* A record that just missed the last pass may have been overtaken on another CPU. */
	if (!account || record->tsc < account->changed_at)
		return;
	if (to == STATE_RUNNING || from == STATE_RUNNING)
		account->cpu = record->cpu;

	const uint64_t offline = explain(accounting, key, from, record->tsc);

	if (from == STATE_OFFLINE && to != STATE_RUNNING && cpu->may_unpause)
		account->woken_at = 0;
	else
		account->parked += offline;
	if (from == STATE_BLOCKED || from == STATE_RUNNING)
		account->woken_at = from == STATE_BLOCKED ? record->tsc : 0;
	if (to == STATE_RUNNING && account->woken_at)
		count_wakeup(accounting, account, record->tsc);

	count_time(account, from, record->tsc);
	account->state = to;
	account->changed_at = record->tsc;
	stop_exit_clock(account, record->tsc);
	if (account->in_exit && to == STATE_RUNNING)
		account->exit_resumed_at = record->tsc;
}

static uint64_t address_in(const struct trace_record *record, size_t word)
{
	return record->words[word] |
	       (record->event & TRC_64_FLAG ? (uint64_t)record->words[word + 1] << 32 : 0);
}

/* The address of a nested guest's exit is not in the domain's own code. */
static void begin_exit(const struct accounting *accounting, struct vcpu_totals *account,
		       const struct trace_record *record)
{
	account->in_exit = true;
	account->exit = (struct exit_site){
		.ip = record->event & TRC_HVM_NESTEDFLAG ? 0 : address_in(record, 1),
		.code = exit_code(record->words[0], accounting->is_svm),
	};
	account->exit_ticks = 0;
	account->exit_resumed_at = record->tsc;
}

static void end_exit(struct accounting *accounting, struct vcpu_totals *account)
{
	struct intern *sites = &account->exit_sites;
	struct exit_site *site = &account->exit;

	if (sites->keys.len >= EXIT_SITES_MAX && !intern_find(sites, site, sizeof(*site)))
		*site = (struct exit_site){ .code = site->code };

	const uint32_t id = intern_add(sites, site, sizeof(*site));

	if (!id || !vec_resize(&account->exits, sites->keys.len)) {
		accounting->lost++;
		return;
	}
	account->exits.data[id - 1].ticks += account->exit_ticks;
	account->exits.data[id - 1].count++;
}

/* Xen may emulate further instructions in one exit. The first is the one that caused it. */
static void note_operand(struct vcpu_totals *account, enum operand_kind kind, uint64_t operand)
{
	if (account->exit.operand_kind != OPERAND_NONE)
		return;
	account->exit.operand_kind = kind;
	account->exit.operand = operand;
}

static void enter_guest_event(struct accounting *accounting, struct vcpu_totals *account,
			      uint32_t event, const struct trace_record *record)
{
	switch (event) {
	case EVENT_EXIT:
	case EVENT_SVM_EXIT:
		begin_exit(accounting, account, record);
		break;
	case TRC_HVM_VMENTRY:
		stop_exit_clock(account, record->tsc);
		if (account->in_exit)
			end_exit(accounting, account);
		account->in_exit = false;
		break;
	case TRC_HVM_MSR_READ:
	case TRC_HVM_MSR_WRITE:
		note_operand(account, OPERAND_MSR, record->words[0]);
		break;
	case TRC_HVM_IOPORT_READ:
	case TRC_HVM_IOPORT_WRITE:
		note_operand(account, OPERAND_PORT, record->words[0]);
		break;
	case TRC_HVM_IOMEM_READ:
	case TRC_HVM_IOMEM_WRITE:
		note_operand(account, OPERAND_MMIO, address_in(record, 0));
		break;
	default:
		break;
	}
}

static bool can_unpause(uint32_t hypercall)
{
	return hypercall == __HYPERVISOR_domctl || hypercall == __HYPERVISOR_multicall ||
	       hypercall == __HYPERVISOR_event_channel_op || hypercall == __HYPERVISOR_dm_op ||
	       hypercall == __HYPERVISOR_hvm_op;
}

static void enter_occupants_event(struct accounting *accounting, const struct trace_record *record)
{
	struct occupancy *cpu = &accounting->cpus.data[record->cpu];
	struct vcpu_totals *account = account_of(accounting, cpu->current.key);
	const uint32_t event = record->event & ~(uint32_t)(TRC_64_FLAG | TRC_HVM_NESTEDFLAG);

	if (event == TRC_HVM_VMMCALL || event == TRC_PV_HYPERCALL_V2) {
		const uint32_t arguments =
			event == TRC_HVM_VMMCALL ? 0 : TRC_PV_HYPERCALL_V2_ARG_MASK;
		const uint32_t number = record->words[0] & ~arguments;

		cpu->may_unpause = can_unpause(number);
		if (account)
			account->hypercalls[hypercall_code(number)]++;
		return;
	}
	if (event == TRC_HVM_VMENTRY)
		cpu->may_unpause = false;
	if (account)
		enter_guest_event(accounting, account, event, record);
}

void accounting_enter(struct accounting *accounting, const struct trace_record *record)
{
	struct occupancy *cpu = &accounting->cpus.data[record->cpu];

	accounting->now = MAX(accounting->now, record->tsc);
	if ((record->event & ~(uint32_t)STATE_BITS) == TRC_SCHED_RUNSTATE_CHANGE) {
		change_state(accounting, record);
	} else if (record->event == TRC_SCHED_CONTINUE_RUNNING) {
		occupancy_confirm(cpu, record->words[0]);
	} else if (record->event == TRC_LOST_RECORDS) {
		accounting->lost += record->words[0];
		accounting_forget(accounting);
		occupancy_confirm(cpu, vcpu_key(record->words[1] & 0xffff, record->words[1] >> 16));
	} else {
		enter_occupants_event(accounting, record);
	}
}

void accounting_seed(struct accounting *accounting, uint32_t key, enum run_state state,
		     uint32_t cpu)
{
	struct vcpu_totals *account = account_of(accounting, key);

	if (account && account->state == STATE_UNKNOWN) {
		account->state = state;
		account->cpu = state == STATE_UNKNOWN ? NO_NUMBER : cpu;
	}
	if (state == STATE_RUNNING && cpu < accounting->cpus.len &&
	    accounting->cpus.data[cpu].current.key == UNKNOWN_OCCUPANT)
		occupancy_confirm(&accounting->cpus.data[cpu], key);
}

void accounting_settle(struct accounting *accounting)
{
	map_each(entry, &accounting->accounts) {
		struct vcpu_totals *account = account_of(accounting, (uint32_t)entry->key);

		if (account->state != STATE_UNKNOWN)
			count_time(account, account->state, accounting->now);
		for (size_t state = 0; state < STATE_UNKNOWN; state++)
			account->times[state] += account->unsettled[state];
		memset(account->unsettled, 0, sizeof(account->unsettled));
	}
}

void accounting_forget(struct accounting *accounting)
{
	map_each(entry, &accounting->accounts) {
		struct vcpu_totals *account = account_of(accounting, (uint32_t)entry->key);

		memset(account->unsettled, 0, sizeof(account->unsettled));
		account->state = STATE_UNKNOWN;
		account->counted_to = account->explained_to = accounting->now;
		account->woken_at = 0;
		account->in_exit = false;
	}
	vec_each(cpu, &accounting->cpus)
		occupancy_forget(cpu, accounting->now);
	accounting->has_gaps = true;
}
