/* Takes the census as often as waiting calls for, and sends what it shows. */
#include "source.h"

#include <xprof/stream/domain_message.h>

#include "census.h"
#include "session.h"
#include "settings_text.h"

#define QUIET_INTERVAL NS_PER_S
/* While a vCPU waits, since it and its rivals may move between CPUs. */
#define CONTENDED_INTERVAL (50 * NS_PER_MS)
#define CONTENDED_FOR (1500 * NS_PER_MS)
#define CONTENDED_PERCENT 3 /* above what xprof's own pauses make a busy guest seem to wait */
#define COST_RATIO 200	    /* the census takes no more than this part of the time */

/* The settings of a domain that is nearly idle change nothing, and there may be hundreds. */
#define BUSY_SETTINGS_AGE (900 * NS_PER_MS)
#define IDLE_SETTINGS_AGE (10 * NS_PER_S)
#define WAITING_SHARE_AGE (400 * NS_PER_MS)
#define BUSY_PERCENT 1
/* Settings take a call for each vCPU, so they too are held to COST_RATIO, over about this long. */
#define SETTINGS_SAVED (10 * NS_PER_S)

/* A holder with less of the waiting than one part in this many is not worth a record. */
#define LEAST_PART 1000

struct sent_settings {
	const struct guest *guest; /* NULL for dom0 */
	uint64_t checked_at, cpu_time;
	struct buffer encoded;
};

struct sched_source {
	struct source source;
	struct feed *feed;
	struct xen *xen; /* or NULL, and then it has the next two */
	struct xen_handles handles;
	struct store store;
	struct census census;
	uint64_t earliest; /* for the next census */
	uint64_t contended_until;
	VEC(struct sent_settings) sent;
	size_t next_settings; /* the domain that a round of them begins with */
	uint64_t settings_paid_until;
	holder_vec holders;
};

static struct sched_source *sched_of(struct source *source)
{
	return CONTAINER_OF(source, struct sched_source, source);
}

static void charge(const struct sched_source *source, uint64_t began)
{
	if (source->xen)
		host_budget_charge(&source->xen->budget, began);
}

static bool is_traced(const struct sched_source *source)
{
	return source->xen && source->xen->times_are_traced;
}

static bool is_due(const struct sent_settings *sent, const struct census_domain *domain,
		   uint64_t now)
{
	const uint64_t age = now - sent->checked_at;
	const bool is_busy = (domain->info.cpu_time - sent->cpu_time) * 100 >= age * BUSY_PERCENT ||
			     !(domain->info.flags & XEN_DOMINF_blocked);

	return age >= (is_busy ? BUSY_SETTINGS_AGE : IDLE_SETTINGS_AGE);
}

static void send_settings(struct sched_source *source, struct sent_settings *sent,
			  struct census_domain *domain, uint64_t now)
{
	AUTO_BUFFER struct buffer hard = { 0 };
	AUTO_BUFFER struct buffer soft = { 0 };
	AUTO_BUFFER struct buffer encoded = { 0 };

	census_read_share(&source->census, domain, WAITING_SHARE_AGE);
	if (!domain->share_read_at ||
	    !affinities_read(source->census.handles, domain, &hard, &soft))
		return;

	const struct domain_event event = {
		.time = now,
		.domain = sent->guest ? sent->guest->id : HOST_DOMAIN,
		.kind = DOMAIN_EVENT_SETTINGS,
		.settings = { scheduler_name(domain->scheduler), domain->share.weight,
			      domain->share.cap, buffer_string(&hard), buffer_string(&soft) },
	};

	domain_event_encode(&event, &encoded);
	if (encoded.failed || ((encoded.len != sent->encoded.len ||
				memcmp(encoded.data, sent->encoded.data, encoded.len) != 0) &&
			       !feed_try_domain_event(source->feed, &event)))
		return;
	buffer_deinit(&sent->encoded);
	*sent = (struct sent_settings){ sent->guest, now, domain->info.cpu_time, encoded };
	encoded = (struct buffer){ 0 };
}

static bool can_afford_settings(const struct sched_source *source)
{
	return source->settings_paid_until <= monotonic_ns();
}

static void renew_settings(struct sched_source *source, struct sent_settings *sent,
			   struct census_domain *domain, uint64_t now)
{
	const uint64_t began = monotonic_ns();

	send_settings(source, sent, domain, now);
	source->settings_paid_until =
		MAX(source->settings_paid_until, began - MIN(began, SETTINGS_SAVED)) +
		MIN(COST_RATIO * (monotonic_ns() - began), QUIET_INTERVAL);
	source->next_settings = (size_t)(sent - source->sent.data) + 1;
}

static void watch_domains(struct sched_source *source, bool is_last)
{
	const uint64_t now = monotonic_ns();
	const size_t first = source->next_settings;

	for (size_t i = 0; i < source->sent.len; i++) {
		struct sent_settings *sent = &source->sent.data[(first + i) % source->sent.len];
		struct census_domain *domain =
			census_find(&source->census, sent->guest ? sent->guest->key.domid : 0);

		if (!domain || domain->gone_at)
			continue;
		if (sent->guest && !domain->is_watched) {
			SET_TEXT(domain->name, sent->guest->name);
			domain->had_run_when_named = true;
		}
		domain->is_watched = true;
		if (is_last)
			domain->share_read_at = 0;
		if (is_last || !sent->checked_at)
			send_settings(source, sent, domain, now);
		else if (is_due(sent, domain, now) && can_afford_settings(source))
			renew_settings(source, sent, domain, now);
	}
}

static struct error *take_census(struct sched_source *source)
{
	const uint64_t began = monotonic_ns();

	source->census.reads_vcpus = !is_traced(source);
	TRY(census_take(&source->census));

	const uint64_t cost = monotonic_ns() - began;

	source->earliest = began + MAX(CONTENDED_INTERVAL, MIN(COST_RATIO * cost, QUIET_INTERVAL));
	watch_domains(source, false);
	charge(source, began);
	source->source.due =
		began < source->contended_until ? source->earliest : began + QUIET_INTERVAL;
	if (source->xen)
		source->source.due =
			MIN(MAX(source->source.due, host_budget_next(&source->xen->budget)),
			    began + QUIET_INTERVAL);
	return NULL;
}

/* For a caller that cannot fail. The source's own next poll meets the error again. */
static void take_early_census(struct sched_source *source)
{
	if (monotonic_ns() - source->census.taken_at >= CONTENDED_INTERVAL)
		error_destroy(take_census(source));
}

/* The trace tells of a new domain before the census does. */
static struct census_domain *find_domain(struct sched_source *source, uint32_t domid)
{
	if (!census_find(&source->census, domid))
		take_early_census(source);
	return census_find(&source->census, domid);
}

static void send_cause(struct sched_source *source, const struct vcpu_time *time,
		       struct vcpu_wait wait)
{
	struct domain_event event = { time->time, time->domain, DOMAIN_EVENT_WAIT, .wait = wait };

	event.wait.vcpu = time->vcpu;
	event.wait.interval_ns = time->running_ns + time->waiting_ns + time->blocked_ns;

	/* What does not fit in the ring is reported as waiting without a known cause. */
	(void)!feed_try_domain_event(source->feed, &event);
}

void sched_send_causes(struct sched_source *source, const struct vcpu_time *time,
		       const holder_vec *holders, uint64_t capped_ns)
{
	if (!source)
		return;
	if (capped_ns)
		send_cause(source, time,
			   (struct vcpu_wait){ .cpu = NO_NUMBER,
					       .ns = capped_ns,
					       .cause = WAIT_CAP,
					       .domid = NO_NUMBER,
					       .name = "" });
	vec_each(holder, holders) {
		if (holder->time <= time->waiting_ns / LEAST_PART)
			continue;

		const char *name = find_domain(source, holder->domid)
					   ? census_name(&source->census, holder->domid)
					   : "";

		send_cause(source, time,
			   (struct vcpu_wait){ .cpu = holder->cpu,
					       .ns = holder->time,
					       .cause = WAIT_DOMAIN,
					       .domid = holder->domid,
					       .name = name });
	}
}

void sched_explain(struct sched_source *source, uint32_t domid, const struct vcpu_time *time)
{
	const uint64_t interval = time->running_ns + time->waiting_ns + time->blocked_ns;
	const bool is_contended = time->waiting_ns * 100 >= interval * CONTENDED_PERCENT;

	if (!source || is_traced(source))
		return;
	if (is_contended && time->waiting_ns) {
		source->contended_until = monotonic_ns() + CONTENDED_FOR;
		source->source.due = MIN(source->source.due, source->earliest);
		/* Where a census is dear, a short interval may have had none. */
		if (time->time >= MIN(source->earliest, source->census.taken_at + interval))
			take_early_census(source);
	}

	struct census_domain *domain = census_find(&source->census, domid);

	if (!domain)
		return;
	if (is_contended)
		census_read_share(&source->census, domain, WAITING_SHARE_AGE);

	const uint64_t capped_ns =
		census_explain(domain, time->vcpu, interval, time->waiting_ns, &source->holders);

	sched_send_causes(source, time, &source->holders, capped_ns);
}

bool sched_is_capped(struct sched_source *source, uint32_t domid)
{
	struct census_domain *domain = source ? find_domain(source, domid) : NULL;

	if (domain)
		census_read_share(&source->census, domain, WAITING_SHARE_AGE);
	return domain && census_cap(domain);
}

static void arrive(struct source *base, const struct guest *guest, bool is_newborn)
{
	struct sched_source *source = sched_of(base);

	(void)is_newborn;
	base->due = 0;
	if (!vec_push(&source->sent, (struct sent_settings){ .guest = guest }))
		error_keep_first(&source->feed->error, error_no_memory());
}

static void leave(struct source *base, const struct guest *guest)
{
	struct sched_source *source = sched_of(base);

	vec_each(sent, &source->sent) {
		if (sent->guest != guest)
			continue;
		buffer_deinit(&sent->encoded);
		*sent = source->sent.data[--source->sent.len];
		return;
	}
}

static struct error *poll_census(struct source *source)
{
	return take_census(sched_of(source));
}

static struct error *start(struct source *base)
{
	struct sched_source *source = sched_of(base);

	arrive(base, NULL, false);
	if (source->xen) {
		base->slack = CONTENDED_INTERVAL; /* for a poll of a guest, which wakes the loop */
		vec_each(guest, &source->xen->guests)
			arrive(base, *guest, false);
		TRY_ALLOC(vec_push(&source->xen->listeners,
				   (struct guest_listener){ base, arrive, leave }));
	}
	return take_census(source);
}

static struct error *stop(struct source *source)
{
	watch_domains(sched_of(source), true);
	return NULL;
}

static void destroy(struct source *base)
{
	struct sched_source *source = sched_of(base);

	if (source->xen)
		source->xen->sched = NULL;
	census_deinit(&source->census);
	store_deinit(&source->store);
	xen_handles_deinit(&source->handles);
	vec_each(sent, &source->sent)
		buffer_deinit(&sent->encoded);
	vec_deinit(&source->sent);
	vec_deinit(&source->holders);
	free(source);
}

static struct error *set_up(struct sched_source *source)
{
	struct xen *xen = source->xen;
	struct store *store = xen ? &xen->watch.store : &source->store;
	char name[16];

	if (!xen)
		TRY(xen_handles_init(&source->handles));
	/* It connects to xenstored before privileges are dropped. */
	if (!store->reading)
		store_read(store, "/local/domain/0/name", name, sizeof(name));
	TRY(census_init(&source->census, xen ? &xen->handles : &source->handles, store));
	return census_take(&source->census);
}

struct error *sched_source_add(struct feed *feed, struct xen *xen, source_vec *sources,
			       struct sched_source **out)
{
	static const struct source_ops ops = { start, poll_census, stop, destroy };
	struct sched_source *source = malloc(sizeof(*source));

	*out = NULL;
	TRY_ALLOC(source);
	*source = (struct sched_source){ .source = { &ops, .fd = -1 }, .feed = feed, .xen = xen };

	AUTO_ERROR struct error *error = set_up(source);

	if (error) {
		destroy(&source->source);
		return xen ? TAKE(error) : NULL;
	}
	TRY(source_vec_adopt(sources, &source->source));
	if (xen)
		xen->sched = source;
	*out = source;
	return NULL;
}
