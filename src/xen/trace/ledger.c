#include "ledger.h"

#include <string.h>
#include <xen/trace.h>

#define UNKNOWN_OCCUPANT UINT32_MAX
#define NO_OCCUPANT (UINT32_MAX - 1)

#define STATE_BITS 0x330 /* of a runstate event: the old state, then the new */
/* Xen 4.19 gave SVM's exits the second number, and new names to both. */
#define EVENT_EXIT (TRC_HVM_ENTRYEXIT + 2)
#define EVENT_SVM_EXIT (TRC_HVM_ENTRYEXIT + 3)

static struct account *account_of(const struct ledger *ledger, uint32_t key)
{
	return map_get_pointer(&ledger->accounts, key);
}

bool ledger_init(struct ledger *ledger, size_t cpus, bool is_svm)
{
	*ledger = (struct ledger){ .is_svm = is_svm };
	if (!vec_resize(&ledger->occupants, cpus))
		return false;
	ledger_forget(ledger);
	return true;
}

void ledger_deinit(struct ledger *ledger)
{
	map_deinit(&ledger->accounts);
	vec_deinit(&ledger->occupants);
}

bool ledger_open(struct ledger *ledger, uint32_t key, struct account *account)
{
	*account = (struct account){ .state = STATE_UNKNOWN, .counted_to = ledger->now };
	ledger->has_gaps = true;
	return map_put_pointer(&ledger->accounts, key, account);
}

void ledger_close(struct ledger *ledger, uint32_t key)
{
	map_remove(&ledger->accounts, key);
}

static void count_time(struct account *account, enum run_state state, uint64_t tsc)
{
	if (account->counted_to && tsc > account->counted_to)
		account->unsettled[state] += tsc - account->counted_to;
	account->counted_to = MAX(account->counted_to, tsc);
}

static void stop_exit_clock(struct account *account, uint64_t tsc)
{
	if (account->exit_resumed_at && tsc > account->exit_resumed_at)
		account->exit_ticks += tsc - account->exit_resumed_at;
	account->exit_resumed_at = 0;
}

static void change_state(struct ledger *ledger, const struct trace_record *record)
{
	uint32_t *occupant = &ledger->occupants.data[record->cpu];
	struct account *account = account_of(ledger, record->words[0]);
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

static void enter_guest_event(struct ledger *ledger, struct account *account,
			      const struct trace_record *record)
{
	const uint32_t variants = TRC_64_FLAG | TRC_HVM_NESTEDFLAG;

	switch (record->event & ~variants) {
	case EVENT_EXIT:
	case EVENT_SVM_EXIT:
		account->in_exit = true;
		account->exit = exit_code(record->words[0], ledger->is_svm);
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

void ledger_enter(struct ledger *ledger, const struct trace_record *record)
{
	uint32_t *occupant = &ledger->occupants.data[record->cpu];
	struct account *account;

	ledger->now = MAX(ledger->now, record->tsc);
	if ((record->event & ~(uint32_t)STATE_BITS) == TRC_SCHED_RUNSTATE_CHANGE) {
		change_state(ledger, record);
	} else if (record->event == TRC_SCHED_CONTINUE_RUNNING) {
		*occupant = record->words[0];
	} else if (record->event == TRC_LOST_RECORDS) {
		ledger->lost += record->words[0];
		ledger_forget(ledger);
		*occupant = vcpu_key(record->words[1] & 0xffff, record->words[1] >> 16);
	} else if ((account = account_of(ledger, *occupant))) {
		enter_guest_event(ledger, account, record);
	}
}

void ledger_seed(struct ledger *ledger, uint32_t key, enum run_state state, uint32_t cpu)
{
	struct account *account = account_of(ledger, key);

	if (account && account->state == STATE_UNKNOWN)
		account->state = state;
	if (state == STATE_RUNNING && cpu < ledger->occupants.len &&
	    ledger->occupants.data[cpu] == UNKNOWN_OCCUPANT)
		ledger->occupants.data[cpu] = key;
}

void ledger_settle(struct ledger *ledger)
{
	map_each(entry, &ledger->accounts) {
		struct account *account = account_of(ledger, (uint32_t)entry->key);

		if (account->state != STATE_UNKNOWN)
			count_time(account, account->state, ledger->now);
		for (size_t state = 0; state < STATE_UNKNOWN; state++)
			account->times[state] += account->unsettled[state];
		memset(account->unsettled, 0, sizeof(account->unsettled));
	}
}

void ledger_forget(struct ledger *ledger)
{
	map_each(entry, &ledger->accounts) {
		struct account *account = account_of(ledger, (uint32_t)entry->key);

		memset(account->unsettled, 0, sizeof(account->unsettled));
		account->state = STATE_UNKNOWN;
		account->counted_to = ledger->now;
		account->in_exit = false;
	}
	vec_each(occupant, &ledger->occupants)
		*occupant = UNKNOWN_OCCUPANT;
	ledger->has_gaps = true;
}
