/* Findings about threads that are held up, from the table off-cpu. */
#include "findings.h"

#include <string.h>

#include <xprof/stream/command_line.h>
#include <xprof/stream/waits.h>

#include "formatting.h"
#include "stalls.h"

#define LEAST_WAIT (500 * NS_PER_MS)
#define PERCENT_OF_ONE_THREAD 25
/* Of the CPU time that the domain asked for: a big and busy one always has some thread waiting. */
#define PERCENT_OF_DEMAND 25
#define PERCENT_OF_DEMAND_IF_RUNNABLE 150

struct stall_sum {
	uint64_t ns, chief_ns;
	const struct stall *chief;
};

static struct stall_sum sum_stalls(const struct profile *profile, const struct account *account,
				   enum wait_kind wait)
{
	struct stall_sum sum = { 0 };

	for (uint32_t id = 1; id <= profile->stalls.keys.len; id++) {
		const struct stall *stall = profile_stall(profile, id);
		const struct tally tally = *BY_ID(profile->stall_tallies, id);

		if (BY_ID(profile->accounts, stall->account) != account || stall->wait != wait ||
		    !stall_counts(stall, tally))
			continue;
		sum.ns = saturating_add(sum.ns, tally.weight);
		if (tally.weight > sum.chief_ns) {
			sum.chief = stall;
			sum.chief_ns = tally.weight;
		}
	}
	return sum;
}

static void draft_chief(struct finding_draft *draft, const struct profile *profile,
			const struct stall_sum *sum)
{
	const struct function *function =
		sum->chief->function ? profile_function(profile, sum->chief->function) : NULL;

	buffer_printf(&draft->text, "; %.0f%% of that was %s", percent_of(sum->chief_ns, sum->ns),
		      sum->chief->comm);
	if (function && function->symbol && !function->is_unnamed)
		buffer_printf(&draft->text, ", in %s", function->symbol);
	/* A comma would make a list of it. */
	if (strchr(sum->chief->comm, ','))
		return;
	command_line_append(&draft->command, "--comm");
	command_line_append(&draft->command, sum->chief->comm);
}

/* Idle threads wait on locks too, and would lead a table of all waits. */
static void draft_view(struct finding_draft *draft, const struct profile *profile,
		       const struct stall *chief)
{
	const char *lock = chief->lock_function
				   ? profile_function(profile, chief->lock_function)->symbol
				   : NULL;

	buffer_printf(&draft->command, lock ? " --callers" : " --children");
	if (lock)
		command_line_append(&draft->command, lock);
}

static void find_stall(const struct profile *profile, const struct account *account,
		       enum wait_kind wait, const char *what, struct finding_draft *draft)
{
	const struct stall_sum sum = sum_stalls(profile, account, wait);

	if (sum.ns < LEAST_WAIT)
		return;

	const uint64_t time = watched_time(profile, account);
	const uint64_t demand = saturating_add(cpu_time_of(profile, account), account->waiting_ns);

	if (percent_of(sum.ns, time) < PERCENT_OF_ONE_THREAD ||
	    percent_of(sum.ns, MAX(demand, 1)) <
		    (wait == WAIT_RUNNABLE ? PERCENT_OF_DEMAND_IF_RUNNABLE : PERCENT_OF_DEMAND))
		return;
	draft_subject(draft, profile, account);
	buffer_printf(&draft->text, "'s threads waited %s (%.1f s a second) for %s",
		      format_duration(sum.ns).text, (double)sum.ns / (double)time, what);
	/* Threads wait side by side, so their sum does not compare with a vCPU's time. */
	draft->cost_ns = MIN(sum.ns, time);
	draft_report(draft, profile, profile_domain(profile, account->domain)->domid);
	buffer_printf(&draft->command, " --event " OFF_CPU_EVENT);
	draft_view(draft, profile, sum.chief);
	if (sum.chief->comm)
		draft_chief(draft, profile, &sum);
}

void find_lock_waits(const struct profile *profile, const struct account *account,
		     struct finding_draft *draft)
{
	find_stall(profile, account, WAIT_LOCK, "locks", draft);
}

void find_disk_waits(const struct profile *profile, const struct account *account,
		     struct finding_draft *draft)
{
	find_stall(profile, account, WAIT_DISK, "a disk", draft);
}

void find_network_waits(const struct profile *profile, const struct account *account,
			struct finding_draft *draft)
{
	find_stall(profile, account, WAIT_NETWORK, "the network", draft);
}

void find_run_queue(const struct profile *profile, const struct account *account,
		    struct finding_draft *draft)
{
	find_stall(profile, account, WAIT_RUNNABLE, "its own busy vCPUs", draft);
}
