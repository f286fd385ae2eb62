/* The CPU time of every domain, for xprof stat. It pauses nothing and maps nothing. */
#include <stdio.h>
#include <string.h>

#include <xprof/xen/xen.h>

#include "domains.h"
#include "store.h"

struct timed_domain {
	struct domain_key key;
	struct domain_time time;
	uint64_t counted_to, clock; /* on Xen's clock of the domain's time */
	bool was_seen;		    /* at the last poll */
};

struct xen_times {
	struct xen_handles handles;
	struct store store;
	domain_info_vec listed;
	VEC(struct timed_domain) domains;
};

static struct timed_domain *find(struct xen_times *times, const struct domain_info *info)
{
	vec_each(domain, &times->domains)
		if (!domain->time.has_ended &&
		    domain_key_matches(&domain->key, domain->clock, info))
			return domain;
	return NULL;
}

static void read_name(struct xen_times *times, struct domain_time *time)
{
	char key[64];

	snprintf(key, sizeof(key), "/local/domain/%u/name", time->domid);
	store_read(&times->store, key, time->name, sizeof(time->name));
	if (!*time->name && !time->domid)
		SET_TEXT(time->name, "Domain-0");
}

static struct error *note(struct xen_times *times, const struct domain_info *info)
{
	struct timed_domain *domain = find(times, info);

	/* A zombie's clock still has its last moments. */
	if (domain)
		domain->clock = MAX(domain->clock, info->cpu_time);
	if (info->flags & XEN_DOMINF_dying)
		return NULL;
	if (!domain) {
		TRY_ALLOC(vec_push(&times->domains,
				   (struct timed_domain){ .key.domid = info->domain,
							  .time.domid = info->domain,
							  .clock = info->cpu_time }));
		domain = &times->domains.data[times->domains.len - 1];
		memcpy(domain->key.uuid, info->handle, sizeof(info->handle));
	}
	domain->was_seen = true;
	if (!*domain->time.name)
		read_name(times, &domain->time);
	return NULL;
}

struct error *xen_times_look(struct xen_times *times)
{
	TRY(domains_list(&times->handles, 0, &times->listed));
	vec_each(domain, &times->domains)
		domain->was_seen = false;
	vec_each(info, &times->listed)
		TRY(note(times, info));
	vec_each(domain, &times->domains)
		domain->time.has_ended = !domain->was_seen;
	return NULL;
}

struct error *xen_times_read(struct xen_times *times, domain_time_vec *out)
{
	size_t kept = 0;

	TRY(xen_times_look(times));
	TRY_ALLOC(vec_reserve(out, times->domains.len));
	out->len = 0;
	vec_each(domain, &times->domains) {
		domain->time.running_ns = domain->clock - domain->counted_to;
		domain->counted_to = domain->clock;
		out->data[out->len++] = domain->time;
		if (!domain->time.has_ended)
			times->domains.data[kept++] = *domain;
	}
	times->domains.len = kept;
	return NULL;
}

struct error *xen_times_create(struct xen_times **out)
{
	CLEANUP(xen_times_destroyp) struct xen_times *times = calloc(1, sizeof(*times));

	TRY_ALLOC(times);
	TRY(xen_handles_init(&times->handles));
	TRY(xen_times_look(times));
	*out = TAKE(times);
	return NULL;
}

void xen_times_destroy(struct xen_times *times)
{
	if (!times)
		return;
	store_deinit(&times->store);
	xen_handles_deinit(&times->handles);
	vec_deinit(&times->listed);
	vec_deinit(&times->domains);
	free(times);
}
