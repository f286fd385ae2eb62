/* What is known of each domain besides its samples, as JSON. See xprof-report(1). */
#include "json_domains.h"

#include <inttypes.h>

#include "blame.h"
#include "json_text.h"

void json_domain_fields(const struct domain *domain, FILE *to)
{
	fprintf(to, "\"domain\": %u, ", domain->domid);
	json_field("domain_name", domain->name, to);
}

void json_service_fields(const struct service *service, FILE *to)
{
	if (service)
		fprintf(to, "\"serves\": %u, ", service->domid);
	else
		json_field("serves", NULL, to);
	json_field("serves_name", service && *service->name ? service->name : NULL, to);
	json_field("device", service && *service->device ? service->device : NULL, to);
}

static void put_role(const struct profile *profile, const struct account *account, FILE *to)
{
	json_field("role", account->role == ROLE_STUB ? "stub" : "driver", to);
	fputs("\"serves\": [", to);
	vec_each(id, &account->serves)
		fprintf(to, "%s%u", id == account->serves.data ? "" : ", ",
			profile_service(profile, *id)->domid);
	fputs("], ", to);
}

static void put_wakeups(const struct wakeup_summary *wakeups, FILE *to)
{
	const struct slow_wakeup *cases = wakeups->slowest.cases;

	fprintf(to,
		",\n    \"wakeups\": {\"count\": %" PRIu64 ", \"median_ns\": %" PRIu64
		", \"p99_ns\": %" PRIu64 ", \"worst\": [",
		wakeups->count, wakeups->median_ns, wakeups->p99_ns);
	for (size_t i = 0; i < SLOWEST_WAKEUPS && cases[i].ns; i++)
		fprintf(to, "%s{\"time_ns\": %" PRIu64 ", \"ns\": %" PRIu64 "}", i ? ", " : "",
			cases[i].time, cases[i].ns);
	fputs("]}", to);
}

static void put_vcpu(const struct vcpu_account *vcpu, FILE *to)
{
	fprintf(to,
		"{\"vcpu\": %u, \"running_ns\": %" PRIu64 ", \"waiting_ns\": %" PRIu64
		", \"blocked_ns\": %" PRIu64 ",\n    ",
		vcpu->vcpu, vcpu->running_ns, vcpu->waiting_ns, vcpu->blocked_ns);
	json_blames(&vcpu->waited_for, to);
	if (vcpu->wakeups.count)
		put_wakeups(&vcpu->wakeups, to);
	fputc('}', to);
}

/* A list holds only digits, commas and dashes, so nothing needs an escape. */
static void put_affinity(const char *name, const char *lists, FILE *to)
{
	fprintf(to, ", \"%s\": [%s", name, *lists ? "\"" : "");
	for (const char *at = lists; *at; at++) {
		if (*at == ' ')
			fputs("\", \"", to);
		else
			fputc(strchr("0123456789,-", *at) ? *at : '?', to);
	}
	fputs(*lists ? "\"]" : "]", to);
}

static void put_settings(const struct account *account, FILE *to)
{
	fputs("\"scheduling\": [", to);
	vec_each(change, &account->settings) {
		const struct sched_settings *settings = &change->settings;

		json_begin_item((size_t)(change - account->settings.data), 3, to);
		fprintf(to, "{\"time_ns\": %" PRIu64 ", ", change->time);
		json_field("scheduler", *settings->scheduler ? settings->scheduler : NULL, to);
		fprintf(to, "\"weight\": %u, \"cap\": %u", settings->weight, settings->cap);
		put_affinity("hard_affinity", settings->hard_affinity, to);
		put_affinity("soft_affinity", settings->soft_affinity, to);
		fputc('}', to);
	}
	fputs("], ", to);
}

static void put_account(const struct profile *profile, const struct account *account, FILE *to)
{
	const struct domain *domain = profile_domain(profile, account->domain);
	const char *method = account_is_sampled(account)   ? "sampled"
			     : account->has_untraced_times ? "counted"
							   : "traced";

	fputc('{', to);
	json_domain_fields(domain, to);
	json_field("host", account->host, to);
	json_field("uuid", *domain->uuid ? domain->uuid : NULL, to);
	json_field("vcpu_times", account->vcpus.len ? method : NULL, to);
	if (account->clock_stepped_back)
		fputs("\"clock_stepped_back\": true, ", to);
	if (account->started_at)
		fprintf(to, "\"started_ns\": %" PRIu64 ", ", account->started_at);
	if (account->ending) {
		fprintf(to, "\"ended_ns\": %" PRIu64 ", ", account->ended_at);
		json_field("ending", ending_words[account->ending].name, to);
	}
	if (account->role)
		put_role(profile, account, to);
	if (account->cost.backends_ns || (domain->is_guest && account->cost.xen_ns))
		fprintf(to,
			"\"cost\": {\"own_ns\": %" PRIu64 ", \"xen_ns\": %" PRIu64
			", \"backends_ns\": %" PRIu64 "}, ",
			account->cost.own_ns, account->cost.xen_ns, account->cost.backends_ns);
	if (account->settings.len)
		put_settings(account, to);
	fputs("\"vcpus\": [", to);
	for (size_t i = 0; i < account->vcpus.len; i++) {
		json_begin_item(i, 3, to);
		put_vcpu(&account->vcpus.data[i], to);
	}
	fputs("]}", to);
}

void json_domains(const struct profile *profile, FILE *to)
{
	for (size_t i = 0; i < profile->account_order.len; i++) {
		json_begin_item(i, 2, to);
		put_account(profile, BY_ID(profile->accounts, profile->account_order.data[i]), to);
	}
}

void json_findings(const struct profile *profile, FILE *to)
{
	vec_each(finding, &profile->findings) {
		const struct account *account = BY_ID(profile->accounts, finding->account);

		json_begin_item((size_t)(finding - profile->findings.data), 2, to);
		fputc('{', to);
		json_field("kind", finding->kind, to);
		json_domain_fields(profile_domain(profile, account->domain), to);
		json_field("text", finding->text, to);
		fputs("\"command\": ", to);
		json_string(finding->command, to);
		fputc('}', to);
	}
}
