/* Adds up the causes of waiting and the latencies of wake-ups, and orders changes of settings. */
#include "scheduling.h"

#include "backends.h"

/* The share of a domain's waiting that must be for one CPU, for that CPU to be named. */
#define ONE_CPU_PERCENT 90

/* Both are interned. */
struct blame_key {
	const char *name;
	uint32_t account, vcpu, cause, domid;
};

struct latency_key {
	uint32_t account, vcpu;
	uint64_t ns;
};

static uint64_t scale(uint64_t amount, uint64_t part, uint64_t whole)
{
	return (uint64_t)((__uint128_t)amount * part / whole);
}

bool wait_clip(struct domain_event *event, struct span window)
{
	struct vcpu_wait *wait = &event->wait;
	const struct span inside = span_within(
		(struct span){ event->time - MIN(wait->interval_ns, event->time), event->time },
		window);

	if (inside.start == inside.end)
		return false;
	wait->ns = scale(wait->ns, inside.end - inside.start, wait->interval_ns);
	wait->interval_ns = inside.end - inside.start;
	event->time = inside.end;
	return true;
}

void wait_withhold_holder(struct vcpu_wait *wait, uint32_t waiter, const struct filter *filter)
{
	const struct domain_def holder = { .domid = wait->domid, .name = wait->name, .uuid = "" };

	if (!wait->domid || wait->domid == waiter || !filter_test_domain(filter, &holder))
		return;
	wait->domid = NO_NUMBER;
	wait->name = "";
}

static struct error *add_by_key(struct intern *keys, u64_vec *sums, const void *key, size_t size,
				uint64_t amount)
{
	const uint32_t id = intern_add(keys, key, size);

	TRY_ALLOC(id && vec_resize(sums, keys->keys.len));
	*BY_ID(*sums, id) = saturating_add(*BY_ID(*sums, id), amount);
	return NULL;
}

static struct error *add_wait(struct event_adder *adder, uint32_t account,
			      struct domain_event event)
{
	struct profile *profile = adder->translator->profile;
	struct vcpu_wait *wait = &event.wait;
	struct blame_key key = { NULL, account, wait->vcpu, wait->cause, NO_NUMBER };
	const uint64_t cpu_key = pair_key(account, wait->cpu);

	if ((wait->cause != WAIT_DOMAIN && wait->cause != WAIT_CAP) ||
	    !wait_clip(&event, profile->window) || !wait->ns)
		return NULL;
	if (wait->cause == WAIT_DOMAIN) {
		if (!profile->request->is_live)
			wait_withhold_holder(
				wait, adder->translator->part->domains.data[event.domain].domid,
				&profile->request->filter);
		key.domid = wait->domid;
		key.name = *wait->name ? wait->name : NULL;
		if (key.name)
			TRY(profile_keep(profile, &key.name));
		TRY_ALLOC(map_put(&adder->cpu_waits, cpu_key,
				  saturating_add(map_get(&adder->cpu_waits, cpu_key), wait->ns)));
	}
	return add_by_key(&adder->blame_keys, &adder->blamed_ns, &key, sizeof(key), wait->ns);
}

static struct error *add_wakeups(struct event_adder *adder, uint32_t account,
				 const struct domain_event *event)
{
	const struct vcpu_wakeups *wakeups = &event->wakeups;
	const uint64_t vcpu = pair_key(account, wakeups->vcpu);
	const uint32_t id = intern_add(&adder->slowest_keys, &vcpu, sizeof(vcpu));

	TRY_ALLOC(id && vec_resize(&adder->slowest, adder->slowest_keys.keys.len));

	struct wakeup_summary *summary = BY_ID(adder->slowest, id);

	for (uint32_t i = 0; i < wakeups->count; i++) {
		const struct wakeup_latency *latency = &wakeups->latencies[i];
		const struct latency_key key = { account, wakeups->vcpu,
						 latency_round(latency->ns) };

		summary->count += latency->count;
		if (latency->age)
			slowest_wakeups_add(
				&summary->slowest,
				(struct slow_wakeup){ event->time - MIN(latency->age, event->time),
						      latency->ns });
		TRY(add_by_key(&adder->latency_keys, &adder->latency_counts, &key, sizeof(key),
			       latency->count));
	}
	return NULL;
}

static bool are_same_settings(const struct sched_settings *a, const struct sched_settings *b)
{
	return a->scheduler == b->scheduler && a->weight == b->weight && a->cap == b->cap &&
	       a->hard_affinity == b->hard_affinity && a->soft_affinity == b->soft_affinity;
}

static struct error *add_settings(struct profile *profile, struct account *account,
				  const struct domain_event *event)
{
	struct settings_change change = { event->time, event->settings };

	TRY(profile_keep(profile, &change.settings.scheduler));
	TRY(profile_keep(profile, &change.settings.hard_affinity));
	TRY(profile_keep(profile, &change.settings.soft_affinity));
	TRY_ALLOC(vec_push(&account->settings, change));
	return NULL;
}

static void add_lifecycle(struct account *account, const struct domain_event *event)
{
	if (event->lifecycle == LIFECYCLE_STARTED) {
		account->started_at = event->time;
		return;
	}
	account->ended_at = event->time;
	account->ending = event->lifecycle < LIFECYCLE_COUNT ? event->lifecycle : LIFECYCLE_ENDED;
}

struct error *event_adder_add(struct event_adder *adder, const struct domain_event *event)
{
	struct profile *profile = adder->translator->profile;
	const struct translated domain = adder->translator->domains.data[event->domain];
	struct account *account = BY_ID(profile->accounts, domain.id);
	const uint32_t outside = window_test(profile->window, event->time);

	if (domain.rejected)
		return NULL;
	if (event->kind == DOMAIN_EVENT_WAIT)
		return add_wait(adder, domain.id, *event);
	if (event->kind == DOMAIN_EVENT_SETTINGS && !(outside & FILTER_BIT(FILTER_UNTIL)))
		return add_settings(profile, account, event);
	if (event->kind == DOMAIN_EVENT_SERVICE)
		return add_role(adder->translator, account, event->service);
	if (event->kind == DOMAIN_EVENT_WAKEUPS && !outside)
		return add_wakeups(adder, domain.id, event);
	if (event->kind == DOMAIN_EVENT_LIFECYCLE && !outside)
		add_lifecycle(account, event);
	return NULL;
}

/* NULL if it has no times. */
static struct vcpu_account *find_vcpu(const struct profile *profile, const struct map *vcpus,
				      uint64_t key)
{
	const uint64_t id = map_get(vcpus, key);

	return id ? BY_ID(BY_ID(profile->accounts, key >> 32)->vcpus, id) : NULL;
}

/* The causes and the times come in records of their own, either of which may be missing. */
static struct error *fit_to_waiting(struct vcpu_account *vcpu)
{
	__uint128_t explained = 0;
	uint64_t rest = vcpu->waiting_ns;

	vec_each(blame, &vcpu->waited_for)
		explained += blame->ns;
	vec_each(blame, &vcpu->waited_for) {
		const uint64_t whole = blame->ns;

		if (explained > rest)
			blame->ns = (uint64_t)((__uint128_t)whole * rest / explained);
		explained -= whole;
		rest -= blame->ns;
	}
	TRY_ALLOC(
		vec_push(&vcpu->waited_for, (struct blame){ WAIT_UNKNOWN, NO_NUMBER, NULL, rest }));
	blames_merge(&vcpu->waited_for);
	return NULL;
}

static int compare_changes(const void *left, const void *right)
{
	return COMPARE(((const struct settings_change *)left)->time,
		       ((const struct settings_change *)right)->time);
}

/* Each part repeats what is in force, and of what came before the window only the last counts. */
static void order_settings(struct account *account, struct span window)
{
	size_t kept = 0;

	vec_sort(&account->settings, compare_changes);
	vec_each(change, &account->settings) {
		if (change->time <= window.start)
			kept = 0;
		if (!kept || !are_same_settings(&BY_ID(account->settings, kept)->settings,
						&change->settings))
			account->settings.data[kept++] = *change;
	}
	account->settings.len = kept;
}

static struct error *finish_account(struct account *account, struct span window)
{
	account->waited_cpu = NO_NUMBER;
	vec_each(vcpu, &account->vcpus) {
		TRY(fit_to_waiting(vcpu));
		vec_each(blame, &vcpu->waited_for)
			TRY_ALLOC(vec_push(&account->waited_for, *blame));
		account->running_ns = saturating_add(account->running_ns, vcpu->running_ns);
		account->waiting_ns = saturating_add(account->waiting_ns, vcpu->waiting_ns);
		account->blocked_ns = saturating_add(account->blocked_ns, vcpu->blocked_ns);
	}
	blames_merge(&account->waited_for);
	order_settings(account, window);
	return NULL;
}

static struct error *find_waited_cpus(const struct event_adder *adder)
{
	struct profile *profile = adder->translator->profile;
	AUTO_FREE uint64_t *totals = calloc(profile->accounts.len + 1, sizeof(*totals));

	TRY_ALLOC(totals);
	map_each(wait, &adder->cpu_waits)
		totals[wait->key >> 32] = saturating_add(totals[wait->key >> 32], wait->value);
	map_each(wait, &adder->cpu_waits)
		if (percent_of(wait->value, totals[wait->key >> 32]) >= ONE_CPU_PERCENT)
			BY_ID(profile->accounts, wait->key >> 32)->waited_cpu = (uint32_t)wait->key;
	return NULL;
}

static int compare_latencies(const void *left, const void *right, void *keys)
{
	const struct latency_key *a = intern_get(keys, *(const uint32_t *)left);
	const struct latency_key *b = intern_get(keys, *(const uint32_t *)right);

	return COMPARE(a->account, b->account) ?: COMPARE(a->vcpu, b->vcpu) ?: COMPARE(a->ns, b->ns);
}

/* A percentile is the least latency that so many percent of the wake-ups do not exceed. */
static struct error *find_percentiles(struct event_adder *adder, const struct map *vcpus)
{
	CLEANUP(u32_vec_deinit) u32_vec order = { 0 };
	const struct vcpu_account *last = NULL;
	uint64_t quicker = 0;

	for (uint32_t id = 1; id <= adder->latency_counts.len; id++)
		TRY_ALLOC(vec_push(&order, id));
	if (order.len)
		qsort_r(order.data, order.len, sizeof(*order.data), compare_latencies,
			&adder->latency_keys);
	vec_each(id, &order) {
		const struct latency_key *key = intern_get(&adder->latency_keys, *id);
		struct vcpu_account *vcpu = find_vcpu(adder->translator->profile, vcpus,
						      pair_key(key->account, key->vcpu));

		if (!vcpu)
			continue;

		struct wakeup_summary *summary = &vcpu->wakeups;
		const uint64_t ns = MIN(key->ns, summary->slowest.cases[0].ns ?: UINT64_MAX);

		quicker = vcpu == last ? quicker : 0;
		if (percent_of(quicker, summary->count) < 50)
			summary->median_ns = ns;
		if (percent_of(quicker, summary->count) < 99)
			summary->p99_ns = ns;
		quicker += *BY_ID(adder->latency_counts, *id);
		last = vcpu;
	}
	return NULL;
}

struct error *event_adder_finish(struct event_adder *adder, const struct map *vcpus)
{
	struct profile *profile = adder->translator->profile;
	const struct span span = profile_span(profile);

	for (uint32_t id = 1; id <= adder->blamed_ns.len; id++) {
		const struct blame_key *key = intern_get(&adder->blame_keys, id);
		struct vcpu_account *vcpu =
			find_vcpu(profile, vcpus, pair_key(key->account, key->vcpu));

		if (vcpu)
			TRY_ALLOC(vec_push(&vcpu->waited_for,
					   (struct blame){ key->cause, key->domid, key->name,
							   *BY_ID(adder->blamed_ns, id) }));
	}
	for (uint32_t id = 1; id <= adder->slowest.len; id++) {
		const uint64_t *key = intern_get(&adder->slowest_keys, id);
		struct vcpu_account *vcpu = find_vcpu(profile, vcpus, *key);

		if (vcpu)
			vcpu->wakeups = *BY_ID(adder->slowest, id);
	}
	vec_each(account, &profile->accounts)
		TRY(finish_account(account, span));
	TRY(find_waited_cpus(adder));
	return find_percentiles(adder, vcpus);
}

void event_adder_deinit(struct event_adder *adder)
{
	intern_deinit(&adder->blame_keys);
	intern_deinit(&adder->latency_keys);
	vec_deinit(&adder->blamed_ns);
	vec_deinit(&adder->latency_counts);
	intern_deinit(&adder->slowest_keys);
	vec_deinit(&adder->slowest);
	map_deinit(&adder->cpu_waits);
}
