/*
 * Follows the domains that come and go. One hypercall lists them all, with the clocks that the vcpu
 * source needs of idle guests anyway, and nothing more is done unless the list has changed.
 * xenstore says when to look. It does not say when a new domain first runs, and it may be held up,
 * so lists never stop altogether.
 */
#include <string.h>

#include <xprof/base/map.h>
#include <xprof/stream/domain_message.h>

#include "session.h"
#include "store_watch.h"

/* On a host with very many vCPUs, lists are spaced to take no more than this part of the time. */
#define LIST_COST_RATIO 100
#define LIST_COST_RATIO_IF_ALL_BUSY 400
#define MAX_LIST_INTERVAL (500 * NS_PER_MS)
#define BIRTH_INTERVAL (20 * NS_PER_MS)
#define RENAME_INTERVAL (2 * NS_PER_S)

struct watch_source {
	struct source source;
	struct xen *xen;
	struct store_watch news;
};

static int compare_id(const void *domid, const void *info)
{
	return COMPARE(*(const uint32_t *)domid, ((const struct domain_info *)info)->domain);
}

static const struct domain_info *find_listed(const struct watch *watch, uint32_t domid)
{
	return watch->listed.len ? bsearch(&domid, watch->listed.data, watch->listed.len,
					   sizeof(*watch->listed.data), compare_id)
				 : NULL;
}

/* The list must still have its zombies. */
static void note_births_and_endings(struct xen *xen)
{
	vec_each(known, &xen->watch.known) {
		const struct domain_info *info =
			known->guest ? find_listed(&xen->watch, known->key.domid) : NULL;

		if (!info || !domain_key_matches(&known->key, known->cpu_time, info))
			continue;
		if (!known->cpu_time && (info->cpu_time || !(info->flags & XEN_DOMINF_paused)))
			guest_note_birth(xen, known->guest, info);
		guest_ending_note(&known->ending, info->flags, xen->watch.listed_at);
		if (guest_ending_is_final(&known->ending))
			guest_ending_send(&known->ending, xen->feed, known->guest->id);
	}
}

static struct error *list_domains(struct xen *xen)
{
	struct watch *watch = &xen->watch;
	size_t kept = 0;

	TRY(domains_list(&xen->handles, 1, &watch->listed));
	watch->listed_before = watch->listed_at;
	watch->listed_at = monotonic_ns();
	note_births_and_endings(xen);
	vec_each(info, &watch->listed)
		if (!(info->flags & XEN_DOMINF_dying) &&
		    info->max_vcpu_id != XEN_INVALID_MAX_VCPU_ID)
			watch->listed.data[kept++] = *info;
	watch->listed.len = kept;
	return NULL;
}

const struct domain_info *watch_find(const struct watch *watch, const struct guest *guest)
{
	return find_listed(watch, guest->key.domid);
}

static struct known_domain *find_known(struct watch *watch, const struct domain_info *info)
{
	return &watch->known.data[info - watch->listed.data];
}

/* All that are known must still be listed. */
static struct error *note_domains(struct watch *watch)
{
	size_t old = watch->known.len;

	TRY_ALLOC(vec_resize(&watch->known, watch->listed.len));
	for (size_t i = watch->listed.len; i-- > 0;) {
		const struct domain_info *info = &watch->listed.data[i];
		struct known_domain *known = &watch->known.data[i];

		if (old && watch->known.data[old - 1].key.domid == info->domain) {
			*known = watch->known.data[--old];
		} else {
			*known = (struct known_domain){ .key.domid = info->domain };
			memcpy(known->key.uuid, info->handle, sizeof(info->handle));
		}
		known->cpu_time = info->cpu_time;
	}
	return NULL;
}

static struct error *follow(struct xen *xen, const struct domain_info *info, const char *name,
			    size_t position)
{
	struct watch *watch = &xen->watch;
	struct known_domain *known = find_known(watch, info);

	if (!watch->selection.all)
		watch->came.data[position] = true;
	known->state = WATCH_PASSED_OVER;
	TRY(guest_add(xen, info, name, position, &known->guest));
	known->state = WATCH_FOLLOWED;
	return NULL;
}

static struct error *follow_word(struct xen *xen, size_t position)
{
	struct watch *watch = &xen->watch;
	const char *word = watch->selection.words.data[position];

	vec_each(info, &watch->listed) {
		struct domain_name name = domain_name(xen, info->domain);

		if (!word_names_domain(word, info->domain, name.text, domain_uuid(xen, info).text))
			continue;
		if (find_known(watch, info)->guest)
			return error_new("domain %s is listed twice; list each guest once", word);
		TRY(follow(xen, info, name.text, position));
	}
	if (is_decimal(word) && !watch->came.data[position])
		return error_new("there is no domain %s; see xl list", word);
	return NULL;
}

/* A stub domain has its guest's screen and disks, and the guest waits while it is paused. */
static bool is_stub_of_one_left_out(struct xen *xen, uint32_t domid)
{
	struct watch *watch = &xen->watch;
	size_t position;

	if (!watch->selection.all || !watch->selection.words.len)
		return false;

	const uint32_t target = store_read_number(&watch->store, "/local/domain/%u/target", domid);

	vec_each(info, &watch->listed)
		if (info->domain == target)
			return find_known(watch, info)->state == WATCH_LEFT_OUT ||
			       !selection_takes(&watch->selection, NO_NUMBER,
						domain_name(xen, target).text,
						domain_uuid(xen, info).text, &position);
	return false;
}

/* A guest that must be left alone is never taken for want of its name. */
static bool must_await_name(struct xen *xen, const struct domain_info *info,
			    const struct domain_name *name)
{
	struct known_domain *known = find_known(&xen->watch, info);

	if (name->is_known || !selection_leaves_out_names(&xen->watch.selection))
		return false;
	if (known->state != WATCH_UNNAMED)
		feed_note(xen->feed, NOTE(NOTE_GUEST_NO_NAME_YET, .domid = info->domain));
	known->state = WATCH_UNNAMED;
	return true;
}

static struct error *follow_all(struct xen *xen)
{
	struct watch *watch = &xen->watch;

	vec_each(info, &watch->listed) {
		struct domain_name name = domain_name(xen, info->domain);
		struct uuid_text uuid = domain_uuid(xen, info);
		size_t position;

		if (selection_takes(&watch->selection, info->domain, name.text, uuid.text,
				    &position) &&
		    !is_stub_of_one_left_out(xen, info->domain)) {
			if (find_known(watch, info)->state != WATCH_UNBORN &&
			    !must_await_name(xen, info, &name))
				TRY(follow(xen, info, name.text, xen->guests.len));
		} else {
			if (position < watch->came.len)
				watch->came.data[position] = true;
			find_known(watch, info)->state = WATCH_LEFT_OUT;
			TRY(selection_remember(&watch->selection, uuid.text));
		}
	}
	for (size_t i = 0; i < watch->came.len; i++)
		if (!watch->came.data[i])
			feed_inform(xen->feed, "there is no guest %s to leave out",
				    watch->selection.words.data[i]);
	return NULL;
}

static struct error *parse_selection(struct xen *xen, const char *list)
{
	CLEANUP(string_vec_deinit) string_vec names = { 0 };
	struct watch *watch = &xen->watch;

	vec_each(info, &watch->listed)
		if (strchr(list, ','))
			TRY(string_vec_add(&names, domain_name(xen, info->domain).text));
	TRY(selection_parse(&watch->selection, list, &names));
	TRY_ALLOC(vec_resize(&watch->came, watch->selection.words.len));
	return NULL;
}

struct error *xen_choose_guests(struct xen *xen, const char *list, struct guest_hooks hooks,
				size_t *positions)
{
	struct watch *watch = &xen->watch;

	watch->hooks = hooks;
	domain_name(xen, 0); /* connects to xenstored before privileges are dropped */
	TRY(list_domains(xen));
	TRY(parse_selection(xen, list));
	TRY(note_domains(watch));
	vec_each(known, &watch->known)
		known->state = known->cpu_time ? WATCH_PASSED_OVER : WATCH_UNBORN;
	if (watch->selection.all)
		TRY(follow_all(xen));
	for (size_t i = 0; !watch->selection.all && i < watch->came.len; i++)
		TRY(follow_word(xen, i));
	*positions = watch->selection.all ? xen->guests.len : watch->came.len;
	return NULL;
}

bool xen_may_follow(const struct xen *xen, const char *word)
{
	size_t position;

	vec_each(guest, &xen->guests)
		if (word_names_domain(word, (*guest)->key.domid, (*guest)->name,
				      (*guest)->uuid.text))
			return true;
	return !is_decimal(word) &&
	       selection_takes(&xen->watch.selection, NO_NUMBER, word, word, &position);
}

bool watch_is_waiting(const struct watch *watch)
{
	vec_each(came, &watch->came)
		if (!*came && !watch->selection.all)
			return true;
	return false;
}

void watch_deinit(struct watch *watch)
{
	store_deinit(&watch->store);
	selection_deinit(&watch->selection);
	vec_deinit(&watch->listed);
	vec_deinit(&watch->known);
	vec_deinit(&watch->came);
	vec_deinit(&watch->departed);
}

static void consider(struct xen *xen, const struct domain_info *info, bool is_newborn)
{
	struct watch *watch = &xen->watch;
	struct known_domain *known = find_known(watch, info);
	struct domain_name name = domain_name(xen, info->domain);
	size_t position;

	if (must_await_name(xen, info, &name))
		return;
	known->state = WATCH_PASSED_OVER;
	if (!selection_takes(&watch->selection, NO_NUMBER, name.text, domain_uuid(xen, info).text,
			     &position) ||
	    is_stub_of_one_left_out(xen, info->domain))
		return;

	AUTO_ERROR struct error *error = follow(xen, info, name.text, position);

	if (error) {
		known->state = WATCH_LEFT_OUT;
		feed_note(xen->feed, NOTE(NOTE_GUEST_NOT_PROFILED, .domid = info->domain,
					  .name = name.text, .detail = error->message));
		return;
	}
	feed_inform(xen->feed, "now profiling domain %u (%s)", info->domain, name.text);
	if (is_newborn)
		guest_start_send(xen->feed, known->guest->id);
	vec_each(listener, &xen->listeners)
		listener->arrive(listener->source, known->guest, is_newborn);
}

static struct error *release_guest(struct xen *xen, struct known_domain *known)
{
	struct guest *guest = known->guest;
	uint32_t id = guest->id;

	guest_ending_send(&known->ending, xen->feed, id);
	vec_each(listener, &xen->listeners)
		listener->leave(listener->source, guest);

	const struct note *ended =
		NOTE(NOTE_GUEST_ENDED, .domid = guest->key.domid, .name = guest->name);

	/* Under "all", guests that come and go are what was asked for. */
	if (xen->watch.selection.all)
		feed_inform(xen->feed, "%s", note_format(ended).text);
	else
		feed_note(xen->feed, ended);
	guest_remove(xen, guest);
	TRY_ALLOC(vec_push(&xen->watch.departed, id));
	return NULL;
}

static bool has_unsent_losses(const struct feed *feed, uint32_t domain)
{
	vec_each(loss, &feed->losses)
		if (loss->domain == domain)
			return true;
	return false;
}

static void tell_of_departures(struct xen *xen)
{
	u32_vec *departed = &xen->watch.departed;

	for (size_t i = departed->len; i-- > 0;) {
		struct domain_gone_message message = { { MESSAGE_DOMAIN_GONE, 0, monotonic_ns() },
						       departed->data[i] };

		if (!has_unsent_losses(xen->feed, message.domain) &&
		    feed_try(xen->feed, &message, sizeof(message), NULL))
			departed->data[i] = departed->data[--departed->len];
	}
}

static struct error *forget_ended_domains(struct xen *xen)
{
	struct watch *watch = &xen->watch;
	struct error *error = NULL;
	size_t kept = 0;

	vec_each(known, &watch->known) {
		const struct domain_info *info = find_listed(watch, known->key.domid);

		if (info && domain_key_matches(&known->key, known->cpu_time, info))
			watch->known.data[kept++] = *known;
		else if (known->guest)
			error_keep_first(&error, release_guest(xen, known));
	}
	watch->known.len = kept;
	return error;
}

static bool lacks_a_named_guest(const struct xen *xen)
{
	return !xen->watch.selection.all && xen->guests.len < xen->watch.selection.words.len;
}

void watch_charge(struct xen *xen, uint64_t began)
{
	/* Lists that stand for polls at a rate that the user chose are outside the budget. */
	const uint64_t now = xen->budget.binds_polls ? host_budget_charge(&xen->budget, began)
						     : host_budget_charge_poll(&xen->budget, began);

	xen->watch.spent += now - began;
}

void watch_share_wake_up(struct watch *watch, uint64_t now)
{
	if (watch->source && watch->timer.interval >= BIRTH_INTERVAL &&
	    watch->due <= now + watch->timer.interval / 4)
		watch->source->due = 0;
}

static void plan_next_list(struct xen *xen, bool hears_of_changes)
{
	struct watch *watch = &xen->watch;
	const uint64_t now = watch->listed_at;
	const uint64_t ratio = watch->wanted_interval < LIST_INTERVAL ? LIST_COST_RATIO
								      : LIST_COST_RATIO_IF_ALL_BUSY;
	uint64_t interval =
		MIN(watch->wanted_interval, hears_of_changes ? MAX_LIST_INTERVAL : LIST_INTERVAL);

	watch->cost = (7 * watch->cost + MIN(watch->spent, 2 * watch->cost + 100 * NS_PER_US)) / 8;
	watch->spent = 0;
	if (xen->budget.binds_polls)
		interval = MIN(MAX(interval, ratio * watch->cost), MAX_LIST_INTERVAL);
	watch->timer.interval = interval;

	/* One that came early to share a wake-up need not hasten the next, unless bursts need it.
	 */
	const bool keeps_step = interval >= LIST_INTERVAL && watch->due <= now + interval / 4;

	watch->due = poll_timer_next(&watch->timer, keeps_step ? watch->due : MIN(watch->due, now),
				     now, 0);
}

static struct error *poll_domains(struct source *source)
{
	struct store_watch *news = &CONTAINER_OF(source, struct watch_source, source)->news;
	struct xen *xen = CONTAINER_OF(source, struct watch_source, source)->xen;
	struct watch *watch = &xen->watch;
	uint64_t now = monotonic_ns();
	bool reads_names = now - watch->names_read_at >= RENAME_INTERVAL;
	bool renames = reads_names && lacks_a_named_guest(xen);
	bool awaits_birth = false;

	if (reads_names)
		watch->names_read_at = now;
	if (source->is_readable || source->fd < 0)
		store_watch_poll(news);
	source->fd = news->fd;
	TRY(list_domains(xen));
	watch_charge(xen, now);
	TRY(forget_ended_domains(xen));
	TRY(note_domains(watch));
	vec_each(info, &watch->listed) {
		enum watch_state state = find_known(watch, info)->state;

		if (state == WATCH_UNBORN && !info->cpu_time)
			awaits_birth = true;
		else if (state == WATCH_UNBORN || (state == WATCH_UNNAMED && reads_names) ||
			 (state == WATCH_PASSED_OVER && renames))
			consider(xen, info, state == WATCH_UNBORN);
	}
	tell_of_departures(xen);
	if (watch->reader)
		TRY(watch->read_list(watch->reader));
	plan_next_list(xen, news->is_working);
	source->due = watch->due;
	/* Unless the list stands for polls, it can wait for one. */
	source->slack =
		awaits_birth || watch->wanted_interval < LIST_INTERVAL ? 0 : LIST_INTERVAL / 2;
	if (awaits_birth)
		source->due = MIN(source->due,
				  now + MAX(BIRTH_INTERVAL, LIST_COST_RATIO / 4 * watch->cost));
	return NULL;
}

static struct error *start(struct source *source)
{
	struct xen *xen = CONTAINER_OF(source, struct watch_source, source)->xen;
	const struct watch *watch = &xen->watch;

	for (size_t i = 0; !watch->selection.all && i < watch->came.len; i++)
		if (!watch->came.data[i])
			feed_inform(xen->feed, "there is no domain %s yet; waiting for it",
				    watch->selection.words.data[i]);
	return NULL;
}

static struct error *stop(struct source *source)
{
	struct xen *xen = CONTAINER_OF(source, struct watch_source, source)->xen;
	const struct watch *watch = &xen->watch;

	for (size_t i = 0; !watch->selection.all && i < watch->came.len; i++)
		if (!watch->came.data[i])
			feed_note(xen->feed, NOTE(NOTE_GUEST_NEVER_RAN,
						  .name = watch->selection.words.data[i]));
	return NULL;
}

static void destroy(struct source *source)
{
	struct watch_source *watch = CONTAINER_OF(source, struct watch_source, source);

	watch->xen->watch.source = NULL;
	store_watch_deinit(&watch->news);
	free(watch);
}

struct error *watch_source_create(struct xen *xen, struct source **out)
{
	static const struct source_ops ops = { start, poll_domains, stop, destroy };
	struct watch_source *watch = malloc(sizeof(*watch));

	TRY_ALLOC(watch);
	*watch = (struct watch_source){ .source = { &ops, .fd = -1 },
					.xen = xen,
					.news = STORE_WATCH_INIT };
	poll_timer_init(&xen->watch.timer, NS_PER_S / LIST_INTERVAL, xen->watch.listed_at,
			hash_u64(xen->watch.listed_at));
	xen->watch.wanted_interval = UINT64_MAX;
	*out = xen->watch.source = &watch->source;
	return NULL;
}
