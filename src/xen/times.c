/* Every domain's CPU time and waiting, for xprof stat. It pauses nothing and maps nothing. */
#include <string.h>

#include <xprof/base/intern.h>
#include <xprof/xen/xen.h>

#include "sched/census.h"

#include <xen/vcpu.h>

/* Long enough for a cap to show, and short enough to follow a change of neighbours. */
#define EXPLAIN_INTERVAL NS_PER_S

/* Since its waiting was last explained. */
struct timed_vcpu {
	uint64_t elapsed, running, seen_waiting, seen_blocked;
	uint64_t counted_waiting; /* Xen's count, which it gives only for dom0 */
};

struct timed_domain {
	struct domain_key key;
	struct domain_time time;
	VEC(struct timed_vcpu) vcpus;
	uint64_t counted_to, clock; /* on Xen's clock of the domain's time */
	bool was_seen;		    /* at the last poll */
};

struct xen_times {
	struct xen_handles handles;
	struct store store;
	struct census census;
	VEC(struct timed_domain) domains;
	uint64_t explained_at;
	holder_vec holders;
	struct intern names;   /* of holders, since the last read */
	VEC(blame_vec) handed; /* out at the last read */
	struct intern handed_names;
};

static struct timed_domain *find(struct xen_times *times, const struct domain_info *info)
{
	vec_each(domain, &times->domains)
		if (!domain->time.has_ended &&
		    domain_key_matches(&domain->key, domain->clock, info))
			return domain;
	return NULL;
}

static struct error *note_vcpus(const struct census *census, struct timed_domain *domain)
{
	struct census_domain *counted = census_find(census, domain->key.domid);

	if (!counted || counted->gone_at)
		return NULL;
	counted->is_watched = true;
	TRY_ALLOC(vec_resize(&domain->vcpus, counted->vcpus.len));
	for (size_t i = 0; i < counted->vcpus.len; i++) {
		const struct census_vcpu *seen = &counted->vcpus.data[i];
		struct timed_vcpu *vcpu = &domain->vcpus.data[i];
		const uint64_t elapsed = counted->is_new ? seen->ran : census->elapsed;

		vcpu->elapsed += elapsed;
		vcpu->running += seen->ran;
		vcpu->seen_waiting += seen->is_runnable && !seen->is_running ? elapsed : 0;
		vcpu->seen_blocked += seen->is_runnable ? 0 : elapsed;
	}
	return NULL;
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

	const char *name = census_name(&times->census, info->domain);

	if (*name)
		SET_TEXT(domain->time.name, name);
	return note_vcpus(&times->census, domain);
}

/* Polls cannot tell, as they are made while dom0 runs. */
static uint64_t dom0_waiting(const struct xen_handles *handles, struct timed_vcpu *vcpu,
			     uint32_t index)
{
	AUTO_CALL_PAGE page = call_page_take(handles);
	const struct vcpu_runstate_info *counts = page.bytes;
	const uint64_t before = vcpu->counted_waiting;

	if (counts && xencall3(handles->call, __HYPERVISOR_vcpu_op, VCPUOP_get_runstate_info, index,
			       (uintptr_t)counts) == 0)
		vcpu->counted_waiting = MAX(before, counts->time[RUNSTATE_runnable]);
	return vcpu->counted_waiting - before;
}

/* A vCPU that the poll itself displaced seems to wait, so the time seen blocked bounds that. */
static uint64_t sampled_waiting(const struct timed_vcpu *vcpu)
{
	const uint64_t off = vcpu->elapsed - MIN(vcpu->elapsed, vcpu->running);

	if (!vcpu->seen_blocked)
		return vcpu->seen_waiting ? off : 0;
	return MIN(vcpu->seen_waiting, off - MIN(off, vcpu->seen_blocked));
}

static struct error *explain_vcpu(struct xen_times *times, struct timed_domain *domain,
				  uint32_t index, uint64_t waiting)
{
	struct census_domain *counted = census_find(&times->census, domain->key.domid);
	blame_vec *blames = &domain->time.waited_for;
	uint64_t capped = 0;

	domain->time.waiting_ns += waiting;
	times->holders.len = 0;
	if (counted && waiting)
		census_read_share(&times->census, counted, EXPLAIN_INTERVAL / 2);
	if (counted)
		capped = census_explain(counted, index, domain->vcpus.data[index].elapsed, waiting,
					&times->holders);
	vec_each(holder, &times->holders) {
		const char *name = census_name(&times->census, holder->domid);
		const uint32_t id = intern_add_string(&times->names, name);

		TRY_ALLOC(id &&
			  vec_push(blames,
				   (struct blame){ WAIT_DOMAIN, holder->domid,
						   *name ? intern_get(&times->names, id) : NULL,
						   holder->time }));
		waiting -= MIN(waiting, holder->time);
	}
	TRY_ALLOC(vec_push(blames, (struct blame){ WAIT_CAP, NO_NUMBER, NULL, capped }) &&
		  vec_push(blames, (struct blame){ WAIT_UNKNOWN, NO_NUMBER, NULL,
						   waiting - MIN(waiting, capped) }));
	return NULL;
}

static struct error *explain(struct xen_times *times)
{
	times->explained_at = times->census.taken_at;
	vec_each(domain, &times->domains) {
		for (uint32_t index = 0; index < domain->vcpus.len; index++) {
			struct timed_vcpu *vcpu = &domain->vcpus.data[index];

			TRY(explain_vcpu(times, domain, index,
					 domain->key.domid
						 ? sampled_waiting(vcpu)
						 : dom0_waiting(&times->handles, vcpu, index)));
			vcpu->elapsed = vcpu->running = vcpu->seen_waiting = vcpu->seen_blocked = 0;
		}
		blames_merge(&domain->time.waited_for);
	}
	return NULL;
}

struct error *xen_times_look(struct xen_times *times)
{
	TRY(census_take(&times->census));
	vec_each(domain, &times->domains)
		domain->was_seen = false;
	vec_each(info, &times->census.listed)
		TRY(note(times, info));
	vec_each(domain, &times->domains)
		domain->time.has_ended = !domain->was_seen;
	return times->census.taken_at - times->explained_at >= EXPLAIN_INTERVAL ? explain(times)
										: NULL;
}

static void take_back(struct xen_times *times)
{
	vec_each(blames, &times->handed)
		vec_deinit(blames);
	times->handed.len = 0;
	intern_deinit(&times->handed_names);
}

struct error *xen_times_read(struct xen_times *times, domain_time_vec *out)
{
	size_t kept = 0;

	TRY(xen_times_look(times));
	TRY(explain(times));
	TRY_ALLOC(vec_reserve(out, times->domains.len) &&
		  vec_reserve(&times->handed, times->domains.len));
	take_back(times);
	times->handed_names = times->names;
	times->names = (struct intern){ 0 };
	out->len = 0;
	vec_each(domain, &times->domains) {
		domain->time.running_ns = domain->clock - domain->counted_to;
		domain->counted_to = domain->clock;
		out->data[out->len++] = domain->time;
		times->handed.data[times->handed.len++] = domain->time.waited_for;
		domain->time.waited_for = (blame_vec){ 0 };
		domain->time.waiting_ns = 0;
		if (domain->time.has_ended)
			vec_deinit(&domain->vcpus);
		else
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
	TRY(census_init(&times->census, &times->handles, &times->store));
	TRY(xen_times_look(times));
	*out = TAKE(times);
	return NULL;
}

void xen_times_destroy(struct xen_times *times)
{
	if (!times)
		return;
	take_back(times);
	vec_deinit(&times->handed);
	vec_each(domain, &times->domains) {
		vec_deinit(&domain->vcpus);
		vec_deinit(&domain->time.waited_for);
	}
	vec_deinit(&times->domains);
	vec_deinit(&times->holders);
	intern_deinit(&times->names);
	census_deinit(&times->census);
	store_deinit(&times->store);
	xen_handles_deinit(&times->handles);
	free(times);
}
