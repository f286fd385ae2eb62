/* The finding that much of a guest's CPU time goes to Xen's handling of its VM exits. */
#include "findings.h"

#include <xprof/stream/command_line.h>

#include "formatting.h"

#define PERCENT_OF_RUNNING 25
#define PERCENT_OF_ONE_VCPU 10 /* an idle guest does little but exit */

/* Returns the time of all the domain's exits, and adds it up by the pointers of their reasons. */
static uint64_t sum_exits(const struct profile *profile, const struct account *account,
			  struct map *reasons, bool *failed)
{
	uint64_t total = 0;

	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);

		if (BY_ID(profile->accounts, context->account) != account || !entry->tally.weight ||
		    strcmp(BY_ID(profile->tables, context->table)->event, "vm-exits") != 0)
			continue;

		const uintptr_t reason = (uintptr_t)entry_function(profile, entry)->symbol;

		total = saturating_add(total, entry->tally.weight);
		*failed |= !map_put(reasons, reason,
				    saturating_add(map_get(reasons, reason), entry->tally.weight));
	}
	return total;
}

void find_costly_exits(const struct profile *profile, const struct account *account,
		       struct finding_draft *draft)
{
	CLEANUP(map_deinit) struct map reasons = { 0 };
	const char *chief = NULL;
	uint64_t most = 0;

	if (account->kind != DOMAIN_HVM || account->has_untraced_times || !account->running_ns)
		return;

	const uint64_t ns = sum_exits(profile, account, &reasons, &draft->text.failed);

	map_each(entry, &reasons) {
		const char *reason = (const char *)(uintptr_t)entry->key;

		if (reason && (!chief || entry->value > most ||
			       (entry->value == most && strcmp(reason, chief) < 0))) {
			chief = reason;
			most = entry->value;
		}
	}
	if (!chief || percent_of(ns, account->running_ns) < PERCENT_OF_RUNNING ||
	    percent_of(ns, account_time(account) / account->vcpus.len) < PERCENT_OF_ONE_VCPU)
		return;
	draft_subject(draft, profile, account);
	buffer_printf(&draft->text,
		      " spent %s (%.0f%% of its CPU time) in VM exits; %s took %.0f%% of that",
		      format_duration(ns).text, percent_of(ns, MAX(account->running_ns, ns)), chief,
		      percent_of(most, ns));
	draft->cost_ns = ns;
	draft_report(draft, profile, profile_domain(profile, account->domain)->domid);
	buffer_printf(&draft->command, " --event vm-exits --callers");
	command_line_append(&draft->command, chief);
}
