/* Follows vCPUs through trace records: their runstates, VM exits and hypercalls. */
#include "accounting.h"

#include <string.h>
#include <xen/trace.h>

#define UNKNOWN_OCCUPANT UINT32_MAX
#define NO_OCCUPANT (UINT32_MAX - 1)

#define STATE_BITS 0x330 /* of a runstate event: the old state, then the new */
/* Xen 4.19 gave SVM's exits the second number, and new names to both. */
#define EVENT_EXIT (TRC_HVM_ENTRYEXIT + 2)
#define EVENT_SVM_EXIT (TRC_HVM_ENTRYEXIT + 3)

static struct vcpu_totals *account_of(const struct accounting *accounting, uint32_t key)
{
	return map_get_pointer(&accounting->accounts, key);
}

bool accounting_init(struct accounting *accounting, size_t cpus, bool is_svm)
{
	*accounting = (struct accounting){ .is_svm = is_svm };
	if (!vec_resize(&accounting->occupants, cpus))
		return false;
	accounting_forget(accounting);
	return true;
}

void accounting_deinit(struct accounting *accounting)
{
	map_deinit(&accounting->accounts);
	vec_deinit(&accounting->occupants);
}

bool accounting_open(struct accounting *accounting, uint32_t key, struct vcpu_totals *account)
{
	*account = (struct vcpu_totals){ .state = STATE_UNKNOWN, .counted_to = accounting->now };
	accounting->has_gaps = true;
	return map_put_pointer(&accounting->accounts, key, account);
}

void accounting_close(struct accounting *accounting, uint32_t key)
{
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

static void change_state(struct accounting *accounting, const struct trace_record *record)
{
	uint32_t *occupant = &accounting->occupants.data[record->cpu];
	struct vcpu_totals *account = account_of(accounting, record->words[0]);
	enum run_state from = record->event >> 8 & 3, to = record->event >> 4 & 3;

	if (to == STATE_RUNNING)
		*occupant = record->words[0];
	else if (from == STATE_RUNNING)
		*occupant = NO_OCCUPANT;

	/* A record that just missed the last pass may have been overtaken on another CPU. */
	if (!account || record->tsc < account->changed_at)
		return;
	count_time(account, from, record->tsc);
	account->state = to;
	account->changed_at = record->tsc;
	stop_exit_clock(account, record->tsc);
	if (account->in_exit && to == STATE_RUNNING)
		account->exit_resumed_at = record->tsc;
}

static void enter_guest_event(struct accounting *accounting, struct vcpu_totals *account,
			      const struct trace_record *record)
{
	const uint32_t variants = TRC_64_FLAG | TRC_HVM_NESTEDFLAG;

	switch (record->event & ~variants) {
	case EVENT_EXIT:
	case EVENT_SVM_EXIT:
		account->in_exit = true;
		account->exit = exit_code(record->words[0], accounting->is_svm);
		account->exit_ticks = 0;
		account->exit_resumed_at = record->tsc;
		break;
	case TRC_HVM_VMENTRY:
		stop_exit_clock(account, record->tsc);
		if (account->in_exit) {
			account->exits[account->exit].ticks += account->exit_ticks;
			account->exits[account->exit].count++;
		}
		account->in_exit = false;
		break;
	case TRC_HVM_VMMCALL:
		account->hypercalls[hypercall_code(record->words[0])]++;
		break;
	case TRC_PV_HYPERCALL_V2:
		account->hypercalls[hypercall_code(record->words[0] &
						   ~TRC_PV_HYPERCALL_V2_ARG_MASK)]++;
		break;
	default:
		break;
	}
}

void accounting_enter(struct accounting *accounting, const struct trace_record *record)
{
	uint32_t *occupant = &accounting->occupants.data[record->cpu];
	struct vcpu_totals *account;

	accounting->now = MAX(accounting->now, record->tsc);
	if ((record->event & ~(uint32_t)STATE_BITS) == TRC_SCHED_RUNSTATE_CHANGE) {
		change_state(accounting, record);
	} else if (record->event == TRC_SCHED_CONTINUE_RUNNING) {
		*occupant = record->words[0];
	} else if (record->event == TRC_LOST_RECORDS) {
		accounting->lost += record->words[0];
		accounting_forget(accounting);
		*occupant = vcpu_key(record->words[1] & 0xffff, record->words[1] >> 16);
	} else if ((account = account_of(accounting, *occupant))) {
		enter_guest_event(accounting, account, record);
	}
}

void accounting_seed(struct accounting *accounting, uint32_t key, enum run_state state,
		     uint32_t cpu)
{
	struct vcpu_totals *account = account_of(accounting, key);

	if (account && account->state == STATE_UNKNOWN)
		account->state = state;
	if (state == STATE_RUNNING && cpu < accounting->occupants.len &&
	    accounting->occupants.data[cpu] == UNKNOWN_OCCUPANT)
		accounting->occupants.data[cpu] = key;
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
		account->counted_to = accounting->now;
		account->in_exit = false;
	}
	vec_each(occupant, &accounting->occupants)
		*occupant = UNKNOWN_OCCUPANT;
	accounting->has_gaps = true;
}
