/* Joins the guests that backends serve to their accounts, and adds up what each guest costs. */
#include "backends.h"

#include <string.h>

#define SEVERAL UINT64_MAX

void served_withhold_name(struct served_guest *guest, const struct filter *filter)
{
	if (filter_test_domain(filter, &(struct domain_def){ guest->domid, 0, guest->name, "" }))
		guest->name = "";
}

/* The name is the profile's own copy, which leaves the upper bits of its address free. */
static uint64_t guest_key(uint32_t domid, const char *name)
{
	return (uint64_t)domid << 48 ^ (*name ? (uintptr_t)name : 0);
}

struct error *index_guest(struct translator *translator, const struct domain *domain,
			  uint32_t account)
{
	const uint64_t keys[] = { guest_key(domain->domid, domain->name),
				  guest_key(domain->domid, "") };

	for (size_t i = 0; i < ARRAY_LEN(keys) && domain->domid <= UINT16_MAX; i++) {
		const uint64_t known = map_get(&translator->guest_accounts, keys[i]);

		TRY_ALLOC(map_put(&translator->guest_accounts, keys[i],
				  known && known != account ? SEVERAL : account));
	}
	return NULL;
}

/* Gives 0 for a guest that was not profiled, and for one of several that it could be. */
static uint32_t find_account(const struct translator *translator, struct served_guest guest)
{
	const uint64_t found =
		map_get(&translator->guest_accounts, guest_key(guest.domid, guest.name));

	return found == SEVERAL || guest.domid > UINT16_MAX ? 0 : (uint32_t)found;
}

static struct error *intern_service(struct translator *translator, struct served_guest guest,
				    const char *device, bool is_of_host, uint32_t *id)
{
	struct profile *profile = translator->profile;

	TRY(profile_keep(profile, &guest.name));

	const uint32_t account = find_account(translator, guest);

	if (account)
		guest.name =
			profile_domain(profile, BY_ID(profile->accounts, account)->domain)->name;
	if (!is_of_host && !(account && BY_ID(profile->accounts, account)->passes_filter))
		served_withhold_name(&guest, &profile->request->filter);

	struct service service = { guest.name, device, guest.domid, account };

	TRY(profile_keep(profile, &service.name));
	TRY(profile_keep(profile, &service.device));
	*id = intern_add(&profile->services, &service, sizeof(service));
	TRY_ALLOC(*id);
	return NULL;
}

struct error *translate_service(struct translator *translator, const struct context_def *context,
				uint32_t *id)
{
	*id = 0;
	if (!context->serves.domid)
		return NULL;
	return intern_service(translator, context->serves, context->device,
			      translator->part->domains.data[context->domain].kind == DOMAIN_HOST,
			      id);
}

bool is_cpu_time(const struct profile *profile, const struct context *context)
{
	return strcmp(BY_ID(profile->tables, context->table)->event, "cpu-clock") == 0;
}

static void add_cost(uint64_t *sum, uint64_t ns)
{
	*sum = saturating_add(*sum, ns);
}

static void charge_service(struct profile *profile, uint32_t service, uint64_t ns)
{
	const uint32_t account = profile_service(profile, service)->account;

	if (account)
		add_cost(&BY_ID(profile->accounts, account)->cost.backends_ns, ns);
}

void charge_guest(struct profile *profile, const struct context *context, uint32_t rejected,
		  uint64_t weight)
{
	if (!(rejected & ~FILTER_BIT(FILTER_DOMAIN)) && is_cpu_time(profile, context))
		charge_service(profile, context->service, weight);
}

struct error *add_role(struct translator *translator, struct account *account,
		       struct domain_service service)
{
	uint32_t id;

	if (service.role != ROLE_STUB && service.role != ROLE_DRIVER)
		return NULL;
	TRY(intern_service(translator, service.guest, "", false, &id));
	TRY_ALLOC(vec_push(&account->serves, id));
	account->role = service.role;
	return NULL;
}

void append_served(struct buffer *out, struct served_guest guest)
{
	buffer_printf(out, "%u", guest.domid);
	if (*guest.name)
		buffer_printf(out, " (%s)", guest.name);
}

/* Of those with one domid, a guest that has an account comes first, and then one with a name. */
static int compare_services(const void *left, const void *right, void *profile)
{
	const struct service *a = profile_service(profile, *(const uint32_t *)left);
	const struct service *b = profile_service(profile, *(const uint32_t *)right);

	return COMPARE(a->domid, b->domid) ?: COMPARE(b->account, a->account) ?: strcmp(b->name, a->name);
}

/* Each part repeats a role, as does each change to the list of guests. */
static void list_each_once(struct profile *profile, u32_vec *serves)
{
	size_t kept = 0;

	if (serves->len)
		qsort_r(serves->data, serves->len, sizeof(*serves->data), compare_services,
			profile);
	vec_each(id, serves)
		if (!kept || profile_service(profile, serves->data[kept - 1])->domid !=
				     profile_service(profile, *id)->domid)
			serves->data[kept++] = *id;
	serves->len = kept;
}

static void add_own_costs(struct profile *profile)
{
	vec_each(entry, &profile->entries) {
		const struct context *context = profile_context(profile, entry->context);
		struct account *account = BY_ID(profile->accounts, context->account);

		if (!is_cpu_time(profile, context))
			continue;
		add_cost(entry_function(profile, entry)->layer == LAYER_XEN ? &account->cost.xen_ns
									    : &account->cost.own_ns,
			 entry->tally.weight);
		/* All of a stub domain's time is its guest's, sampled or not. */
		if (account->role == ROLE_STUB && !context->service)
			charge_service(profile, account->serves.data[0], entry->tally.weight);
	}
}

struct error *finish_backends(struct profile *profile)
{
	const size_t count = profile->services.keys.len;

	TRY_ALLOC(vec_resize(&profile->service_labels, count));
	for (uint32_t id = 1; id <= count; id++) {
		const struct service *service = profile_service(profile, id);
		AUTO_BUFFER struct buffer label = { 0 };

		append_served(&label, (struct served_guest){ service->domid, service->name });
		buffer_printf(&label, "%s%s", *service->device ? " " : "", service->device);
		TRY(profile_keep_buffer(profile, &label, BY_ID(profile->service_labels, id)));
	}
	vec_each(account, &profile->accounts)
		list_each_once(profile, &account->serves);
	if (profile->has_guests)
		add_own_costs(profile);
	return NULL;
}
