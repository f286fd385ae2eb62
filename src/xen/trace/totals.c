/* Turns a vCPU's totals into messages: its times and their causes, wake-ups, exits and calls. */
#include "totals.h"

#include <elf.h>

#include <xprof/arch/arch.h>

#include "sched/source.h"

static uint32_t domain_of(const struct traced_vcpu *vcpu)
{
	return vcpu->guest ? vcpu->guest->id : HOST_DOMAIN;
}

void traced_vcpu_ask(const struct xen_handles *handles, struct traced_vcpu *vcpu)
{
	struct domain_info domain;
	struct xen_domctl_getvcpuinfo info;

	vcpu->seed = STATE_UNKNOWN;
	if (!domain_key_info(handles, vcpu->guest ? &vcpu->guest->key : &vcpu->domain, &domain) ||
	    !vcpu_info(handles, domain.domain, vcpu->index, &info))
		return;
	vcpu->was_online |= info.online;
	vcpu->seed_cpu = info.cpu;
	if (info.running)
		vcpu->seed = STATE_RUNNING;
	else if (!info.online || (domain.flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown)))
		vcpu->seed = STATE_OFFLINE;
	else
		vcpu->seed = info.blocked ? STATE_BLOCKED : STATE_WAITING;
}

/* Xen takes a vCPU offline to enforce its cap, and it is then waiting rather than blocked. */
static uint64_t take_capped_time(const struct totals_sender *sender, struct traced_vcpu *vcpu)
{
	struct vcpu_totals *account = &vcpu->account;
	const uint64_t still_offline = accounting_explain(sender->accounting, key_of(vcpu));

	if (!vcpu->guest || !vcpu->was_online || (!account->parked && !still_offline) ||
	    !sched_is_capped(sender->xen->sched, vcpu->domain.domid))
		return account->parked = 0;
	if (still_offline) {
		traced_vcpu_ask(&sender->xen->handles, vcpu);
		if (vcpu->seed != STATE_OFFLINE && vcpu->seed != STATE_UNKNOWN)
			account->parked += still_offline;
	}
	return MIN(account->parked, account->times[STATE_OFFLINE]);
}

/* dom0's times are sent by its own clock, which loses nothing to an overflow; but not on Arm. */
static void send_times(const struct totals_sender *sender, struct traced_vcpu *vcpu)
{
	const struct accounting *accounting = sender->accounting;
	struct vcpu_totals *account = &vcpu->account;
	const uint64_t *times = account->times, now = monotonic_ns();

	vcpu->was_online |= times[STATE_RUNNING] != 0;

	const uint64_t capped = take_capped_time(sender, vcpu);
	const struct vcpu_time_message message = {
		{ MESSAGE_VCPU_TIME, 0, now },
		{ .time = now,
		  .domain = domain_of(vcpu),
		  .vcpu = vcpu->index,
		  .running_ns = accounting_ns(accounting, times[STATE_RUNNING]),
		  .waiting_ns = accounting_ns(accounting, times[STATE_WAITING] + capped),
		  .blocked_ns = accounting_ns(accounting,
					      times[STATE_BLOCKED] + times[STATE_OFFLINE] - capped),
		  .traced = true },
	};

	if (vcpu->was_online && (vcpu->guest || host_arch->elf_machine == EM_AARCH64) &&
	    !feed_try(sender->xen->feed, &message, sizeof(message), NULL))
		return;
	vec_each(holder, &account->holders)
		holder->time = accounting_ns(accounting, holder->time);
	sched_send_causes(sender->xen->sched, &message.vcpu_time, &account->holders,
			  accounting_ns(accounting, capped));
	memset(account->times, 0, sizeof(account->times));
	account->holders.len = account->parked = 0;
}

static void send_wakeups(const struct totals_sender *sender, struct traced_vcpu *vcpu)
{
	const struct accounting *accounting = sender->accounting;
	struct vcpu_totals *account = &vcpu->account;
	const struct slow_wakeup *slowest = account->slowest.cases;
	uint32_t count = 0;

	if (!slowest->ns)
		return;

	AUTO_FREE struct wakeup_latency *latencies =
		calloc(SLOWEST_WAKEUPS + account->latencies.len, sizeof(*latencies));

	if (!latencies)
		return;
	for (; count < SLOWEST_WAKEUPS && slowest[count].ns; count++)
		latencies[count] = (struct wakeup_latency){
			slowest[count].ns, 1,
			MAX(accounting_ns(accounting, accounting->now - slowest[count].time), 1)
		};
	map_each(entry, &account->latencies)
		latencies[count++] =
			(struct wakeup_latency){ entry->key, (uint32_t)entry->value, 0 };

	const struct domain_event event = { .time = sender->drained_at,
					    .domain = domain_of(vcpu),
					    .kind = DOMAIN_EVENT_WAKEUPS,
					    .wakeups = { vcpu->index, count, latencies } };

	if (!feed_try_domain_event(sender->xen->feed, &event))
		return;
	map_deinit(&account->latencies);
	account->slowest = (struct slowest_wakeups){ 0 };
}

static bool send_tally(const struct totals_sender *sender, const struct traced_vcpu *vcpu,
		       struct tally_message tally)
{
	tally.header = (struct message){ MESSAGE_TALLY, 0, monotonic_ns() };
	tally.source = sender->sources[tally.kind];
	tally.domain = domain_of(vcpu);
	tally.vcpu = vcpu->index;
	if (tally.kind == TALLY_VM_EXITS)
		exit_name(tally.code, sender->accounting->is_svm, tally.name, sizeof(tally.name));
	else
		hypercall_name(tally.code, tally.name, sizeof(tally.name));
	return feed_try(sender->xen->feed, &tally, sizeof(tally), NULL);
}

static void send_exits(const struct totals_sender *sender, struct traced_vcpu *vcpu)
{
	struct vcpu_totals *account = &vcpu->account;

	for (uint32_t id = 1; id <= account->exits.len; id++) {
		const struct exit_site *site = intern_get(&account->exit_sites, id);
		struct exit_total *total = &account->exits.data[id - 1];
		const struct tally_message tally = {
			.kind = TALLY_VM_EXITS,
			.code = site->code,
			.count = total->count,
			.weight = accounting_ns(sender->accounting, total->ticks),
			.ip = site->ip,
			.operand = site->operand,
			.operand_kind = site->operand_kind,
		};

		if (total->count && !send_tally(sender, vcpu, tally))
			return;
		*total = (struct exit_total){ 0 };
	}
	intern_deinit(&account->exit_sites);
	account->exits.len = 0;
}

static void send_hypercalls(const struct totals_sender *sender, struct traced_vcpu *vcpu)
{
	for (uint32_t code = 0; code < HYPERCALL_CODES; code++) {
		const uint32_t count = vcpu->account.hypercalls[code];

		if (count && send_tally(sender, vcpu,
					(struct tally_message){ .kind = TALLY_HYPERCALLS,
								.code = code,
								.count = count,
								.weight = count }))
			vcpu->account.hypercalls[code] = 0;
	}
}

void totals_send(const struct totals_sender *sender, struct traced_vcpu *vcpu)
{
	send_times(sender, vcpu);
	send_wakeups(sender, vcpu);
	send_exits(sender, vcpu);
	send_hypercalls(sender, vcpu);
}
