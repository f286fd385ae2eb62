/* Applies each rule to each domain, and keeps the findings that cost most. */
#include "findings.h"

#include <xprof/stream/command_line.h>

#include "formatting.h"

/* A kind is what scripts match, and is listed in xprof-report(1). */
static const struct {
	const char *kind;
	finding_rule *apply;
} rules[] = {
	{ "crashed", find_crashed },	   { "starved", find_starved },
	{ "capped", find_capped },	   { "slow_wakeups", find_slow_wakeups },
	{ "vm_exits", find_costly_exits },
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
	buffer_printf(command, " --domain %u", domid);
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
