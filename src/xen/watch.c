/*
 * One hypercall lists all domains, so this polls. xenstore's watches would miss the moment that
 * matters, when a new domain first runs, and would leave zombies whenever xenstored is held up.
 */
#include <string.h>

#include <xprof/stream/domain_message.h>

#include "session.h"

#define LIST_INTERVAL (100 * NS_PER_MS)
#define BIRTH_INTERVAL (20 * NS_PER_MS)
#define RENAME_INTERVAL (2 * NS_PER_S)

struct watch_source {
	struct source source;
	struct xen *xen;
};

static struct error *list_domains(struct xen *xen)
{
	struct watch *watch = &xen->watch;
	size_t kept = 0;

	watch->listings++;
	TRY(domains_list(&xen->handles, 1, &watch->listed));
	vec_each(info, &watch->listed)
		if (!(info->flags & XEN_DOMINF_dying) &&
		    info->max_vcpu_id != XEN_INVALID_MAX_VCPU_ID)
			watch->listed.data[kept++] = *info;
	watch->listed.len = kept;
	return NULL;
}

static struct known_domain *find_known(struct watch *watch, const struct domain_info *info)
{
	vec_each(known, &watch->known)
		if (domain_key_matches(&known->key, known->cpu_time, info))
			return known;
	return NULL;
}

static struct known_domain *note_domain(struct watch *watch, const struct domain_info *info)
{
	struct known_domain *known = find_known(watch, info);

	if (!known) {
		if (!vec_push(&watch->known, (struct known_domain){ .key.domid = info->domain }))
			return NULL;
		known = &watch->known.data[watch->known.len - 1];
		memcpy(known->key.uuid, info->handle, sizeof(info->handle));
	}
	known->cpu_time = info->cpu_time;
	known->seen_at = watch->listings;
	return known;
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
	vec_each(info, &watch->listed) {
		struct known_domain *known = note_domain(watch, info);

		TRY_ALLOC(known);
		known->state = info->cpu_time ? WATCH_PASSED_OVER : WATCH_UNBORN;
	}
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
	vec_each(listener, &xen->listeners)
		listener->arrive(listener->source, known->guest, is_newborn);
}

static struct error *release_guest(struct xen *xen, struct guest *guest)
{
	uint32_t id = guest->id;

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

	for (size_t i = watch->known.len; i-- > 0;) {
		struct known_domain known = watch->known.data[i];

		if (known.seen_at == watch->listings)
			continue;
		watch->known.data[i] = watch->known.data[--watch->known.len];
		if (known.guest)
			TRY(release_guest(xen, known.guest));
	}
	return NULL;
}

static bool lacks_a_named_guest(const struct xen *xen)
{
	return !xen->watch.selection.all && xen->guests.len < xen->watch.selection.words.len;
}

static struct error *poll_domains(struct source *source)
{
	struct xen *xen = CONTAINER_OF(source, struct watch_source, source)->xen;
	struct watch *watch = &xen->watch;
	uint64_t now = monotonic_ns();
	bool reads_names = now - watch->names_read_at >= RENAME_INTERVAL;
	bool renames = reads_names && lacks_a_named_guest(xen);

	source->due = now + LIST_INTERVAL;
	if (reads_names)
		watch->names_read_at = now;
	TRY(list_domains(xen));
	vec_each(info, &watch->listed)
		TRY_ALLOC(note_domain(watch, info));
	TRY(forget_ended_domains(xen));
	vec_each(info, &watch->listed) {
		enum watch_state state = find_known(watch, info)->state;

		if (state == WATCH_UNBORN && !info->cpu_time)
			source->due = now + BIRTH_INTERVAL;
		else if (state == WATCH_UNBORN || (state == WATCH_UNNAMED && reads_names) ||
			 (state == WATCH_PASSED_OVER && renames))
			consider(xen, info, state == WATCH_UNBORN);
	}
	tell_of_departures(xen);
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
	free(CONTAINER_OF(source, struct watch_source, source));
}

struct error *watch_source_create(struct xen *xen, struct source **out)
{
	static const struct source_ops ops = { start, poll_domains, stop, destroy };
	struct watch_source *watch = malloc(sizeof(*watch));

	TRY_ALLOC(watch);
	*watch = (struct watch_source){ .source = { &ops, .fd = -1 }, .xen = xen };
	*out = &watch->source;
	return NULL;
}
