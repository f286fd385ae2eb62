/* Findings about CPU time that goes to one hypercall, or to a guest's backends. */
#include "findings.h"

#include <string.h>

#include <xprof/stream/command_line.h>
#include <xprof/stream/hypercalls.h>

#include "backends.h"
#include "formatting.h"

#define LEAST_TIME (250 * NS_PER_MS)
#define HYPERCALL_PERCENT_OF_CPU_TIME 25
#define PERCENT_OF_ONE_CPU 20

static bool is_much(const struct profile *profile, const struct account *account, uint64_t ns)
{
	return ns >= LEAST_TIME &&
	       percent_of(ns, watched_time(profile, account)) >= PERCENT_OF_ONE_CPU;
}

/* The key by which an entry is summed, or 0 to leave it out. */
typedef uint64_t entry_key(const struct profile *profile, const struct account *account,
			   const struct entry *entry);

struct heaviest {
	const struct entry *entry; /* one that has that key */
	uint64_t ns;
};

static struct heaviest find_heaviest(const struct profile *profile, const struct account *account,
				     entry_key *key_of, struct finding_draft *draft)
{
	CLEANUP(map_deinit) struct map sums = { 0 };
	struct heaviest heaviest = { 0 };

	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		const uint64_t key = context->is_own ? 0 : key_of(profile, account, entry);

		if (!key || !is_cpu_time(profile, context))
			continue;

		const uint64_t ns = saturating_add(map_get(&sums, key), entry->tally.weight);

		draft->text.failed |= !map_put(&sums, key, ns);
		if (ns > heaviest.ns)
			heaviest = (struct heaviest){ entry, ns };
	}
	return heaviest;
}

static uint64_t by_hypercall(const struct profile *profile, const struct account *account,
			     const struct entry *entry)
{
	const struct function *function = entry_function(profile, entry);

	if (function->layer != LAYER_XEN || !function->symbol ||
	    BY_ID(profile->accounts, profile_context(profile, entry->context)->account) !=
		    account ||
	    strcmp(profile_image(profile, function->image)->name, HYPERCALLS_IMAGE) != 0 ||
	    strcmp(function->symbol, UNKNOWN_HYPERCALL) == 0)
		return 0;
	return (uintptr_t)function->symbol;
}

void find_costly_hypercall(const struct profile *profile, const struct account *account,
			   struct finding_draft *draft)
{
	if (account->kind == DOMAIN_HOST ? !profile->is_on_xen
					 : !is_much(profile, account, account->cost.xen_ns))
		return;

	const struct heaviest chief = find_heaviest(profile, account, by_hypercall, draft);
	const double percent = percent_of(chief.ns, MAX(cpu_time_of(profile, account), chief.ns));

	if (!is_much(profile, account, chief.ns) || percent < HYPERCALL_PERCENT_OF_CPU_TIME)
		return;

	const char *name = entry_function(profile, chief.entry)->symbol;

	draft_subject(draft, profile, account);
	buffer_printf(&draft->text, " spent %s (%.0f%% of its CPU time) in the hypercall %s",
		      format_duration(chief.ns).text, percent, name);
	draft->cost_ns = chief.ns;
	draft_report(draft, profile, profile_domain(profile, account->domain)->domid);
	if (BY_ID(profile->tables, profile_context(profile, chief.entry->context)->table)
		    ->has_stacks)
		buffer_printf(&draft->command, " --callers");
	else
		buffer_printf(&draft->command, " --sort comm,symbol --symbol");
	command_line_append(&draft->command, name);
}

/* A guest that was not profiled has no account, so the backend's domain answers for it. */
static uint64_t by_service(const struct profile *profile, const struct account *account,
			   const struct entry *entry)
{
	const struct context *context = profile_context(profile, entry->context);

	if (!context->service)
		return 0;

	const uint32_t served = profile_service(profile, context->service)->account;

	return BY_ID(profile->accounts, served ?: context->account) == account ? context->service
									       : 0;
}

static void draft_services(struct finding_draft *draft, const struct profile *profile)
{
	draft_report(draft, profile, NO_NUMBER);
	buffer_printf(&draft->command, " --sort domain,serves,layer,symbol");
}

void find_costly_backends(const struct profile *profile, const struct account *account,
			  struct finding_draft *draft)
{
	const uint64_t ns = account->cost.backends_ns;

	if (!is_much(profile, account, ns))
		return;

	const struct heaviest chief = find_heaviest(profile, account, by_service, draft);
	const struct service *service =
		chief.entry
			? profile_service(profile,
					  profile_context(profile, chief.entry->context)->service)
			: NULL;

	draft_subject(draft, profile, account);
	buffer_printf(&draft->text, "'s backends used %s (%.0f%% of a CPU)",
		      format_duration(ns).text, percent_of(ns, watched_time(profile, account)));
	if (service && service->account && *service->device)
		buffer_printf(&draft->text, "; %s took %.0f%% of that", service->device,
			      percent_of(chief.ns, ns));
	draft->cost_ns = ns;
	draft_services(draft, profile);
}

void find_costly_service(const struct profile *profile, const struct account *account,
			 struct finding_draft *draft)
{
	if (!profile->services.keys.len ||
	    (account->kind != DOMAIN_HOST && account->role != ROLE_DRIVER))
		return;

	const struct heaviest chief = find_heaviest(profile, account, by_service, draft);

	if (!is_much(profile, account, chief.ns))
		return;

	const uint32_t service = profile_context(profile, chief.entry->context)->service;

	if (profile_service(profile, service)->account)
		return;
	draft_subject(draft, profile, account);
	buffer_printf(&draft->text, " spent %s (%.0f%% of a CPU) as the backend of domain %s",
		      format_duration(chief.ns).text,
		      percent_of(chief.ns, watched_time(profile, account)),
		      *BY_ID(profile->service_labels, service));
	draft->cost_ns = chief.ns;
	draft_services(draft, profile);
}
