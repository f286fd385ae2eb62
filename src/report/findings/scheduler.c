/* Findings about a domain that did not get a CPU when it needed one, or that crashed. */
#include "findings.h"

#include "blame.h"
#include "formatting.h"

#define LEAST_WAIT (100 * NS_PER_MS)
#define PERCENT_OF_ONE_VCPU 5
#define PERCENT_OF_DEMAND 10
#define SLOW_WAKEUP (5 * NS_PER_MS)
#define LEAST_WAKEUPS 200 /* so that the 99th percentile is not one stray case */

static uint64_t waited_because(const blame_vec *blames, enum wait_cause cause)
{
	uint64_t ns = 0;

	vec_each(blame, blames)
		ns += blame->cause == cause ? blame->ns : 0;
	return ns;
}

static const struct blame *chief_holder(const blame_vec *blames)
{
	vec_each(blame, blames)
		if (blame->cause == WAIT_DOMAIN)
			return blame;
	return NULL;
}

/* Every wake-up waits a little, which adds up in a domain of many vCPUs. */
static bool has_long_waiter(const struct account *account)
{
	const uint64_t time = account_time(account) / account->vcpus.len;

	vec_each(vcpu, &account->vcpus)
		if (percent_of(vcpu->waiting_ns, time) >= PERCENT_OF_ONE_VCPU)
			return true;
	return false;
}

/* A vCPU that is idle must not hide another that is starved. */
static bool is_long_wait(const struct account *account, uint64_t ns)
{
	return ns >= LEAST_WAIT && !account->clock_stepped_back && has_long_waiter(account) &&
	       percent_of(ns, account_time(account) / account->vcpus.len) >= PERCENT_OF_ONE_VCPU &&
	       percent_of(ns, saturating_add(account->running_ns, ns)) >= PERCENT_OF_DEMAND;
}

/* Without settings, causes were not looked for. With them, an unexplained wait had an idle CPU. */
static bool is_starved(const struct account *account)
{
	const uint64_t held = waited_because(&account->waited_for, WAIT_DOMAIN);

	return is_long_wait(account, held || account->settings.len
					     ? held
					     : waited_because(&account->waited_for, WAIT_UNKNOWN));
}

static void draft_wait(struct finding_draft *draft, const struct profile *profile,
		       const struct account *account, uint64_t ns)
{
	draft_subject(draft, profile, account);
	buffer_printf(&draft->text, " waited %s (%.0f%%)", format_duration(ns).text,
		      percent_of(ns, account_time(account)));
	draft->cost_ns = ns;
}

static bool is_recorded(const struct profile *profile, const struct blame *holder)
{
	for (uint32_t id = 1; id <= profile->domains.keys.len; id++) {
		const struct domain *domain = profile_domain(profile, id);

		if (domain->domid == holder->domid &&
		    (!domain->domid || domain->name == holder->name))
			return true;
	}
	return false;
}

/* What the holder was running, or how to find that out. */
static void draft_holder(struct finding_draft *draft, const struct profile *profile,
			 const struct blame *holder)
{
	if (holder && holder->domid == NO_NUMBER)
		buffer_printf(&draft->command, "xl vcpu-list");
	else if (holder && is_recorded(profile, holder))
		draft_report(draft, profile, holder->domid);
	else if (holder)
		buffer_printf(&draft->command, "xprof top --passive-domains=%u", holder->domid);
	else
		buffer_printf(&draft->command, "xprof top");
}

void find_starved(const struct profile *profile, const struct account *account,
		  struct finding_draft *draft)
{
	const struct blame *holder = chief_holder(&account->waited_for);
	const uint64_t ns = account->waiting_ns - waited_because(&account->waited_for, WAIT_CAP);

	if (!is_starved(account))
		return;
	draft_wait(draft, profile, account, ns);
	if (account->waited_cpu == NO_NUMBER)
		buffer_printf(&draft->text, " for a CPU");
	else
		buffer_printf(&draft->text, " for CPU %u", account->waited_cpu);
	if (holder) {
		buffer_printf(&draft->text, "; ");
		append_blame(&draft->text, holder, profile_domain(profile, account->domain)->domid);
		buffer_printf(&draft->text, " held it for %.0f%% of that",
			      percent_of(holder->ns, ns));
	}
	draft_holder(draft, profile, holder);
}

void find_capped(const struct profile *profile, const struct account *account,
		 struct finding_draft *draft)
{
	const uint64_t ns = waited_because(&account->waited_for, WAIT_CAP);
	uint32_t least = UINT32_MAX, most = 0;

	if (!is_long_wait(account, ns))
		return;
	vec_each(change, &account->settings) {
		least = MIN(least, change->settings.cap ?: least);
		most = MAX(most, change->settings.cap);
	}
	draft_wait(draft, profile, account, ns);
	buffer_printf(&draft->text, " because of its cap");
	if (least == most)
		buffer_printf(&draft->text, " of %u%%", most);
	draft_report(draft, profile, profile_domain(profile, account->domain)->domid);
}

void find_slow_wakeups(const struct profile *profile, const struct account *account,
		       struct finding_draft *draft)
{
	const struct vcpu_account *worst = NULL;

	vec_each(vcpu, &account->vcpus)
		if (vcpu->wakeups.count >= LEAST_WAKEUPS && vcpu->wakeups.p99_ns >= SLOW_WAKEUP &&
		    waited_because(&vcpu->waited_for, WAIT_DOMAIN) > vcpu->waiting_ns / 2 &&
		    (!worst || vcpu->wakeups.p99_ns > worst->wakeups.p99_ns))
			worst = vcpu;
	if (!worst || is_starved(account))
		return;

	const struct blame *holder = chief_holder(&worst->waited_for);

	draft_subject(draft, profile, account);
	buffer_printf(&draft->text,
		      " took %s or more to get a CPU at 1 wake-up in 100, mostly behind ",
		      format_duration(worst->wakeups.p99_ns).text);
	append_blame(&draft->text, holder, profile_domain(profile, account->domain)->domid);
	draft->cost_ns = worst->waiting_ns;
	draft_holder(draft, profile, holder);
}

void find_crashed(const struct profile *profile, const struct account *account,
		  struct finding_draft *draft)
{
	if (account->ending != LIFECYCLE_CRASHED && account->ending != LIFECYCLE_WATCHDOG)
		return;
	draft_subject(draft, profile, account);
	buffer_printf(&draft->text, " %s at %s", ending_words[account->ending].phrase,
		      format_time(account->ended_at).text);
	draft->cost_ns = UINT64_MAX;
	draft_report(draft, profile, profile_domain(profile, account->domain)->domid);
}
