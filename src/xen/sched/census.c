/* Reads every domain's vCPUs, and notes for the watched ones who else ran on their CPUs. */
#include "census.h"

#include <errno.h>
#include <stdio.h>

#include <xprof/stream/message.h>

#define VCPUS_PER_BATCH 64
#define KEPT_WHEN_GONE (3 * NS_PER_S)
#define MOVER_FOR (5 * NS_PER_S)
#define READINGS_KEPT 3
#define LEAST_RIVAL 1000 /* one that ran for less than this part of the time is forgotten */
/* A domain that gets this much of its cap would gain nothing from an idle CPU. */
#define AT_CAP 0.85
/* A rival may run when a vCPU wants to, this much more often than it would by chance. */
#define MOST_COINCIDENCE 3

/* A vCPU's CPU time between two readings. If it moved, each of the two CPUs has half. */
struct census_run {
	uint32_t cpu, domid;
	const struct census_vcpu *vcpu;
	uint64_t ns;
};

struct error *census_init(struct census *census, const struct xen_handles *handles,
			  struct store *store)
{
	*census = (struct census){ .handles = handles, .store = store, .reads_vcpus = true };
	return xen_batch_init(&census->batch, handles, VCPUS_PER_BATCH, 0);
}

static void domain_destroy(struct census_domain *domain)
{
	vec_each(vcpu, &domain->vcpus)
		vec_deinit(&vcpu->rivalry.rivals);
	vec_deinit(&domain->vcpus);
	free(domain);
}

void census_deinit(struct census *census)
{
	vec_each(domain, &census->domains)
		domain_destroy(*domain);
	vec_deinit(&census->domains);
	vec_deinit(&census->listed);
	vec_deinit(&census->runs);
	xen_batch_deinit(&census->batch);
}

/* The index of the first domain that has that id or a higher one. */
static size_t place_of(const struct census *census, uint32_t domid)
{
	size_t low = 0;

	for (size_t high = census->domains.len; low < high;) {
		const size_t middle = (low + high) / 2;

		if (census->domains.data[middle]->key.domid < domid)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct census_domain *census_find(const struct census *census, uint32_t domid)
{
	const size_t place = place_of(census, domid);

	return place < census->domains.len && census->domains.data[place]->key.domid == domid
		       ? census->domains.data[place]
		       : NULL;
}

static struct error *note_domain(struct census *census, const struct domain_info *info)
{
	const size_t place = place_of(census, info->domain);
	struct census_domain *known = census_find(census, info->domain), *domain = known;

	if (!known || !domain_key_matches(&known->key, known->info.cpu_time, info)) {
		TRY_ALLOC(vec_reserve(&census->domains, census->domains.len + 1) &&
			  (domain = malloc(sizeof(*domain))));
		*domain = (struct census_domain){ .key.domid = info->domain, .is_new = true };

		struct census_domain **slot = &census->domains.data[place];

		if (known)
			domain_destroy(known);
		else
			memmove(slot + 1, slot,
				(census->domains.len++ - place) * sizeof(struct census_domain *));
		*slot = domain;
	}
	memcpy(domain->key.uuid, info->handle, sizeof(info->handle));
	domain->ran = info->cpu_time - MIN(info->cpu_time, domain->info.cpu_time);
	domain->info = *info;
	domain->gone_at = 0;
	TRY_ALLOC(vec_resize(&domain->vcpus, MAX(domain->vcpus.len, info->max_vcpu_id + 1)));
	return NULL;
}

static struct error *list_domains(struct census *census, uint64_t now)
{
	size_t kept = 0;

	TRY(domains_list(census->handles, 0, &census->listed));
	vec_each(domain, &census->domains) {
		(*domain)->gone_at = (*domain)->gone_at ?: now;
		(*domain)->is_new = false;
		(*domain)->ran = 0;
	}
	vec_each(info, &census->listed)
		if (!(info->flags & XEN_DOMINF_dying) &&
		    info->max_vcpu_id != XEN_INVALID_MAX_VCPU_ID)
			TRY(note_domain(census, info));
	vec_each(domain, &census->domains) {
		if ((*domain)->gone_at && now - (*domain)->gone_at > KEPT_WHEN_GONE)
			domain_destroy(*domain);
		else
			census->domains.data[kept++] = *domain;
	}
	census->domains.len = kept;
	return NULL;
}

static bool is_stopped(const struct census_domain *domain)
{
	return domain->gone_at || domain->info.flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown);
}

struct vcpu_reading {
	const struct census_domain *domain;
	struct census_vcpu *vcpu;
	const struct xen_domctl *call;
};

static void note_vcpu(const struct vcpu_reading *reading, uint64_t elapsed)
{
	const struct xen_domctl_getvcpuinfo *info = &reading->call->u.getvcpuinfo;
	struct census_vcpu *vcpu = reading->vcpu;
	const uint64_t ran = info->cpu_time - MIN(info->cpu_time, vcpu->cpu_time);

	vcpu->cpu_time += ran;
	vcpu->ran = MIN(ran, elapsed); /* the first count may go back further */
	vcpu->cpu = info->cpu;
	/* It may have been moved at any time while it slept. */
	if (!vcpu->was_awake)
		vcpu->cpu_before = info->cpu;
	vcpu->is_running = info->running;
	vcpu->is_runnable = info->online && !info->blocked && !is_stopped(reading->domain);
	vcpu->was_awake |= vcpu->ran || vcpu->is_runnable;
}

static void run_batch(struct census *census, const struct vcpu_reading *readings, size_t count)
{
	struct xen_batch *batch = &census->batch;

	if (count)
		xen_batch_run(batch);
	for (size_t i = 0; i < count; i++)
		if (!xen_batch_errno(batch, readings[i].call))
			note_vcpu(&readings[i], census->elapsed);
	xen_batch_clear(batch);
}

/* The list tells of a domain that slept throughout, so the cost follows the busy ones. */
static void read_vcpus(struct census *census)
{
	struct xen_batch *batch = &census->batch;
	struct vcpu_reading readings[VCPUS_PER_BATCH];
	size_t count = 0;

	vec_each(listed, &census->domains) {
		const struct census_domain *domain = *listed;
		const bool slept = !domain->is_new && !domain->ran &&
				   (is_stopped(domain) || domain->info.flags & XEN_DOMINF_blocked);

		vec_each(vcpu, &domain->vcpus) {
			vcpu->was_awake = vcpu->is_runnable;
			vcpu->is_runnable = vcpu->is_running = false;
			vcpu->cpu_before = vcpu->cpu;
			vcpu->ran = 0;
			if (slept)
				continue;

			struct xen_domctl *call =
				xen_batch_domctl(batch, XEN_DOMCTL_getvcpuinfo, domain->key.domid);

			call->u.getvcpuinfo.vcpu = (uint32_t)(vcpu - domain->vcpus.data);
			readings[count++] = (struct vcpu_reading){ domain, vcpu, call };
			if (count == VCPUS_PER_BATCH) {
				run_batch(census, readings, count);
				count = 0;
			}
		}
	}
	run_batch(census, readings, count);
}

static int compare_runs(const void *a, const void *b)
{
	return COMPARE(((const struct census_run *)a)->cpu, ((const struct census_run *)b)->cpu);
}

static struct error *list_runs(struct census *census)
{
	census->runs.len = 0;
	vec_each(domain, &census->domains) {
		vec_each(vcpu, &(*domain)->vcpus) {
			struct census_run run = { vcpu->cpu, (*domain)->key.domid, vcpu,
						  vcpu->ran };

			if (!run.ns)
				continue;
			if (vcpu->cpu_before != vcpu->cpu) {
				run.ns /= 2;
				TRY_ALLOC(vec_push(&census->runs, run));
				run.cpu = vcpu->cpu_before;
			}
			TRY_ALLOC(vec_push(&census->runs, run));
		}
	}
	vec_sort(&census->runs, compare_runs);
	return NULL;
}

static void add_rivals(const struct census *census, struct census_vcpu *vcpu, uint32_t cpu)
{
	const struct census_run key = { .cpu = cpu }, *runs = census->runs.data;
	const struct census_run *run =
		census->runs.len ? bsearch(&key, runs, census->runs.len, sizeof(key), compare_runs)
				 : NULL;

	while (run && run > runs && run[-1].cpu == cpu)
		run--;
	for (; run && run < runs + census->runs.len && run->cpu == cpu; run++)
		if (run->vcpu != vcpu)
			holders_add(&vcpu->rivalry.rivals,
				    (struct holder){ run->domid, cpu, run->ns });
}

/* Where a vCPU and its rivals were at one or two readings says little, if they move. */
static void begin_anew(const struct census *census, struct census_vcpu *vcpu)
{
	struct rivalry *rivalry = &vcpu->rivalry;
	const bool moves = vcpu->moved_at && census->taken_at - vcpu->moved_at < MOVER_FOR;
	const uint32_t kept = moves ? MIN(rivalry->readings, READINGS_KEPT) : 0;
	size_t rivals = 0;

	rivalry->elapsed = rivalry->elapsed / rivalry->readings * kept;
	rivalry->ran = rivalry->ran / rivalry->readings * kept;
	rivalry->domain_ran = rivalry->domain_ran / rivalry->readings * kept;
	vec_each(rival, &rivalry->rivals) {
		rival->time = rival->time / rivalry->readings * kept;
		if (rival->time > rivalry->elapsed / LEAST_RIVAL)
			rivalry->rivals.data[rivals++] = *rival;
	}
	rivalry->rivals.len = rivals;
	rivalry->readings = kept;
	rivalry->was_used = false;
}

static void add_rivalries(const struct census *census, struct census_domain *domain)
{
	vec_each(vcpu, &domain->vcpus) {
		struct rivalry *rivalry = &vcpu->rivalry;

		if (!vcpu->was_awake)
			continue;
		if (vcpu->cpu_before != vcpu->cpu)
			vcpu->moved_at = census->taken_at;
		if (rivalry->was_used)
			begin_anew(census, vcpu);
		rivalry->readings++;
		rivalry->elapsed += census->elapsed;
		rivalry->ran += vcpu->ran;
		rivalry->domain_ran += domain->ran;
		add_rivals(census, vcpu, vcpu->cpu);
		if (vcpu->cpu_before != vcpu->cpu)
			add_rivals(census, vcpu, vcpu->cpu_before);
	}
}

struct error *census_take(struct census *census)
{
	const uint64_t now = monotonic_ns();

	TRY(list_domains(census, now));
	census->elapsed = census->taken_at ? now - census->taken_at : 0;
	census->taken_at = now;
	if (!census->reads_vcpus)
		return NULL;
	read_vcpus(census);
	TRY(list_runs(census));
	vec_each(domain, &census->domains)
		if ((*domain)->is_watched && !(*domain)->is_new && !(*domain)->gone_at)
			add_rivalries(census, *domain);
	return NULL;
}

const char *census_name(struct census *census, uint32_t domid)
{
	struct census_domain *domain = census_find(census, domid);
	char key[64];

	/* One that is migrating here has another name until it runs. */
	if (domain && (!*domain->name || !domain->had_run_when_named) && !domain->gone_at) {
		domain->had_run_when_named = domain->info.cpu_time;
		snprintf(key, sizeof(key), "/local/domain/%u/name", domid);
		store_read(census->store, key, domain->name, sizeof(domain->name));
	}
	if (domain && *domain->name)
		return domain->name;
	return domid ? "" : "Domain-0";
}

void census_read_share(const struct census *census, struct census_domain *domain, uint64_t age)
{
	const uint64_t now = monotonic_ns();
	struct domain_share share = { 0 };
	struct cpu_pool pool;

	if (domain->gone_at || (domain->share_read_at && now - domain->share_read_at < age) ||
	    !cpu_pool_read(census->handles, domain->info.cpupool, &pool))
		return;
	if (!domain_share_read(census->handles, domain->key.domid, pool.scheduler, &share) &&
	    errno != EOPNOTSUPP)
		return;
	domain->share_read_at = now;
	domain->scheduler = pool.scheduler;
	domain->cap_before = domain->share.cap;
	domain->share = share;
}

/* A cap parks a domain only for as long as it takes to earn the CPU time that it has used. */
static uint64_t most_parked(const struct census_domain *domain, const struct rivalry *rivalry,
			    uint64_t interval)
{
	const uint32_t cap = MIN(census_cap(domain), domain->cap_before ?: UINT32_MAX);
	const double earning = 100 * (double)rivalry->domain_ran / (AT_CAP * cap);

	return (uint64_t)(MAX(earning - (double)rivalry->ran, 0) * (double)interval /
			  (double)rivalry->elapsed);
}

/*
 * Others cannot have kept the vCPU waiting for longer than they ran while it wanted to. Xen also
 * shows as runnable a vCPU that its cap has parked, one that waits for its device model, and one
 * whose idle CPU is still waking up, so the rest may be any of those.
 */
uint64_t census_explain(struct census_domain *domain, uint32_t vcpu, uint64_t interval,
			uint64_t waiting, holder_vec *holders)
{
	/* One that its vCPUs cannot exceed takes nothing away. */
	const uint32_t cap = census_cap(domain) < 100 * domain->vcpus.len ? census_cap(domain) : 0;
	double others = 0;

	holders->len = 0;
	if (vcpu >= domain->vcpus.len || !domain->vcpus.data[vcpu].rivalry.elapsed)
		return 0;

	struct rivalry *rivalry = &domain->vcpus.data[vcpu].rivalry;
	const double percent_used = 100 * (double)rivalry->domain_ran / (double)rivalry->elapsed;

	rivalry->was_used = true;
	/* One that ran far beyond it did not have that cap for long. */
	if (cap && percent_used >= AT_CAP * cap && AT_CAP * AT_CAP * percent_used <= cap)
		return waiting;
	vec_each(rival, &rivalry->rivals)
		others += (double)rival->time;

	const double demand = (double)rivalry->ran / (double)rivalry->elapsed +
			      (double)waiting / (double)MAX(interval, 1);
	const double overlap = others * MIN(MOST_COINCIDENCE * demand, 1);
	const uint64_t held =
		MIN(waiting, (uint64_t)(overlap * (double)interval / (double)rivalry->elapsed));

	vec_each(rival, &rivalry->rivals)
		holders_add(holders, (struct holder){ rival->domid, rival->cpu,
						      (uint64_t)((double)held *
								 (double)rival->time / others) });
	return cap ? MIN(waiting - held, most_parked(domain, rivalry, interval)) : 0;
}
