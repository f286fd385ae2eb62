/* Applies each rule to each domain, and keeps the findings that cost most. */
#include "findings.h"

#include <xprof/stream/command_line.h>

#include "backends.h"
#include "formatting.h"

/* A kind is what scripts match, and is listed in xprof-report(1). */
static const struct {
	const char *kind;
	finding_rule *apply;
} rules[] = {
	{ "crashed", find_crashed },
	{ "starved", find_starved },
	{ "capped", find_capped },
	{ "slow_wakeups", find_slow_wakeups },
	{ "vm_exits", find_costly_exits },
	{ "lock_waits", find_lock_waits },
	{ "disk_waits", find_disk_waits },
	{ "network_waits", find_network_waits },
	{ "run_queue", find_run_queue },
	{ "hypercall", find_costly_hypercall },
	{ "backends", find_costly_backends },
	{ "backends", find_costly_service },
};

void draft_subject(struct finding_draft *draft, const struct profile *profile,
		   const struct account *account)
{
	const struct domain *domain = profile_domain(profile, account->domain);

	if (*domain->name)
		buffer_printf(&draft->text, "%s", domain->name);
	else if (domain->is_guest)
		buffer_printf(&draft->text, "domain %u", domain->domid);
	else
		buffer_printf(&draft->text, "the host");
}

void draft_report(struct finding_draft *draft, const struct profile *profile, uint32_t domid)
{
	const struct report_request *request = profile->request;
	struct buffer *command = &draft->command;

	buffer_printf(command, "xprof report");
	vec_each(input, &request->inputs) {
		if (request->inputs.len == 1 && strcmp(*input, DEFAULT_RECORDING) == 0)
			break;
		command_line_append(command, "-i");
		command_line_append(command, *input);
	}
	for (enum filter_kind kind = FILTER_SINCE; kind <= FILTER_UNTIL; kind++) {
		if (!request->filter.terms[kind].typed)
			continue;
		command_line_append(command, filter_option_name(kind));
		command_line_append(command, request->filter.terms[kind].typed);
	}
	if (domid != NO_NUMBER)
		buffer_printf(command, " --domain %u", domid);
}

uint64_t watched_time(const struct profile *profile, const struct account *account)
{
	const struct span span = profile_span(profile);

	if (account->vcpus.len)
		return MAX(account_time(account) / account->vcpus.len, 1);
	return span.end > span.start ? span.end - span.start : 1;
}

uint64_t cpu_time_of(const struct profile *profile, const struct account *account)
{
	uint64_t ns = 0;

	if (account->vcpus.len)
		return account->running_ns;
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);

		if (BY_ID(profile->accounts, context->account) == account &&
		    is_cpu_time(profile, context))
			ns = saturating_add(ns, entry->tally.weight);
	}
	return ns;
}

static void draft_deinit(struct finding_draft *draft)
{
	buffer_deinit(&draft->text);
	buffer_deinit(&draft->command);
}

static struct error *keep_printable(struct profile *profile, struct buffer *text, const char **out)
{
	AUTO_BUFFER struct buffer printable = { 0 };

	append_printable(&printable, buffer_string(text));
	TRY_ALLOC(!text->failed);
	return profile_keep_buffer(profile, &printable, out);
}

static struct error *apply_rule(struct profile *profile, size_t rule, uint32_t account)
{
	CLEANUP(draft_deinit) struct finding_draft draft = { 0 };
	size_t at = profile->findings.len;

	rules[rule].apply(profile, BY_ID(profile->accounts, account), &draft);
	if (!draft.text.len && !draft.text.failed)
		return NULL;

	struct finding finding = { .kind = rules[rule].kind,
				   .account = account,
				   .cost_ns = draft.cost_ns };

	TRY(keep_printable(profile, &draft.text, &finding.text));
	TRY(keep_printable(profile, &draft.command, &finding.command));
	TRY_ALLOC(vec_push(&profile->findings, finding));
	for (; at && profile->findings.data[at - 1].cost_ns < finding.cost_ns; at--)
		profile->findings.data[at] = profile->findings.data[at - 1];
	profile->findings.data[at] = finding;
	profile->findings.len = MIN(profile->findings.len, FINDINGS_MAX);
	return NULL;
}

struct error *make_findings(struct profile *profile)
{
	for (size_t rule = 0; rule < ARRAY_LEN(rules); rule++)
		vec_each(account, &profile->account_order)
			TRY(apply_rule(profile, rule, *account));
	return NULL;
}
