/* Sums, encodes and decodes domain events, for a recording and for the ring alike. */
#include <xprof/stream/domain_events.h>

#include <xprof/base/arena.h>
#include <xprof/base/cursor.h>

#include "format.h"

#define LATENCY_MIN_BYTES 3

static int compare_causes(const void *left, const void *right)
{
	const struct blame *a = left, *b = right;

	return COMPARE(a->cause, b->cause) ?: COMPARE(a->domid, b->domid) ?: strcmp(a->name ?: "", b->name ?: "");
}

static int compare_blames(const void *left, const void *right)
{
	const struct blame *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: compare_causes(a, b);
}

void blames_merge(blame_vec *blames)
{
	size_t kept = 0;

	vec_sort(blames, compare_causes);
	vec_each(blame, blames) {
		struct blame *last = kept ? &blames->data[kept - 1] : NULL;

		if (last && compare_causes(last, blame) == 0)
			last->ns = saturating_add(last->ns, blame->ns);
		else if (blame->ns)
			blames->data[kept++] = *blame;
	}
	blames->len = kept;
	vec_sort(blames, compare_blames);
}

struct slow_wakeup slowest_wakeups_add(struct slowest_wakeups *slowest, struct slow_wakeup wakeup)
{
	for (size_t i = 0; i < SLOWEST_WAKEUPS; i++) {
		const struct slow_wakeup kept = slowest->cases[i];

		if (kept.ns < wakeup.ns) {
			slowest->cases[i] = wakeup;
			wakeup = kept;
		}
	}
	return wakeup;
}

static void put_text(struct buffer *out, const char *text)
{
	const size_t size = strnlen(text, STRING_MAX_BYTES);

	buffer_varint(out, size);
	buffer_append(out, text, size);
}

static void encode_wait(const struct vcpu_wait *wait, struct buffer *out)
{
	buffer_varint(out, wait->vcpu);
	buffer_varint(out, wait->cpu + 1);
	buffer_varint(out, wait->interval_ns);
	buffer_varint(out, wait->ns);
	buffer_varint(out, wait->cause);
	buffer_varint(out, wait->domid + 1);
	put_text(out, wait->name);
}

static void encode_wakeups(const struct vcpu_wakeups *wakeups, struct buffer *out)
{
	buffer_varint(out, wakeups->vcpu);
	buffer_varint(out, wakeups->count);
	for (uint32_t i = 0; i < wakeups->count; i++) {
		buffer_varint(out, wakeups->latencies[i].ns);
		buffer_varint(out, wakeups->latencies[i].count);
		buffer_varint(out, wakeups->latencies[i].age);
	}
}

static void encode_settings(const struct sched_settings *settings, struct buffer *out)
{
	put_text(out, settings->scheduler);
	buffer_varint(out, settings->weight);
	buffer_varint(out, settings->cap);
	put_text(out, settings->hard_affinity);
	put_text(out, settings->soft_affinity);
}

static void encode_service(const struct domain_service *service, struct buffer *out)
{
	buffer_varint(out, service->role);
	buffer_varint(out, service->guest.domid);
	put_text(out, service->guest.name);
}

void domain_event_encode(const struct domain_event *event, struct buffer *out)
{
	if (event->kind == DOMAIN_EVENT_WAIT)
		encode_wait(&event->wait, out);
	else if (event->kind == DOMAIN_EVENT_WAKEUPS)
		encode_wakeups(&event->wakeups, out);
	else if (event->kind == DOMAIN_EVENT_SETTINGS)
		encode_settings(&event->settings, out);
	else if (event->kind == DOMAIN_EVENT_SERVICE)
		encode_service(&event->service, out);
	else
		buffer_varint(out, event->lifecycle);
}

/* NULL if memory ran out. */
static const char *get_text(struct cursor *body, struct arena *arena)
{
	const uint32_t size = cursor_bounded(body, STRING_MAX_BYTES);
	const uint8_t *bytes = cursor_take(body, size);

	if (!bytes || !size)
		return "";
	if (memchr(bytes, 0, size))
		cursor_fail(body);
	return arena_copy(arena, bytes, size);
}

static bool decode_wait(struct cursor *body, struct arena *arena, struct vcpu_wait *wait)
{
	wait->vcpu = cursor_bounded(body, UINT32_MAX);
	wait->cpu = cursor_bounded(body, UINT32_MAX) - 1;
	wait->interval_ns = cursor_varint(body);
	wait->ns = cursor_varint(body);
	wait->cause = cursor_bounded(body, UINT32_MAX);
	wait->domid = cursor_bounded(body, UINT32_MAX) - 1;
	wait->name = get_text(body, arena);
	return wait->name;
}

static bool decode_wakeups(struct cursor *body, struct arena *arena, struct vcpu_wakeups *wakeups)
{
	wakeups->vcpu = cursor_bounded(body, UINT32_MAX);
	wakeups->count = cursor_bounded(body, (uint32_t)(body->left / LATENCY_MIN_BYTES));
	wakeups->latencies = NULL;
	if (!wakeups->count)
		return true;

	struct wakeup_latency *latencies = arena_alloc(arena, wakeups->count * sizeof(*latencies));

	for (uint32_t i = 0; latencies && i < wakeups->count; i++) {
		latencies[i].ns = cursor_varint(body);
		latencies[i].count = cursor_bounded(body, UINT32_MAX);
		latencies[i].age = cursor_varint(body);
	}
	wakeups->latencies = latencies;
	return latencies;
}

static bool decode_settings(struct cursor *body, struct arena *arena,
			    struct sched_settings *settings)
{
	settings->scheduler = get_text(body, arena);
	settings->weight = cursor_bounded(body, UINT32_MAX);
	settings->cap = cursor_bounded(body, UINT32_MAX);
	settings->hard_affinity = get_text(body, arena);
	settings->soft_affinity = get_text(body, arena);
	return settings->scheduler && settings->hard_affinity && settings->soft_affinity;
}

static bool decode_service(struct cursor *body, struct arena *arena, struct domain_service *service)
{
	service->role = cursor_bounded(body, UINT32_MAX);
	service->guest.domid = cursor_bounded(body, UINT32_MAX);
	service->guest.name = get_text(body, arena);
	return service->guest.name;
}

bool domain_event_decode(struct cursor *body, struct arena *arena, struct domain_event *event)
{
	if (event->kind == DOMAIN_EVENT_WAIT)
		return decode_wait(body, arena, &event->wait);
	if (event->kind == DOMAIN_EVENT_WAKEUPS)
		return decode_wakeups(body, arena, &event->wakeups);
	if (event->kind == DOMAIN_EVENT_SETTINGS)
		return decode_settings(body, arena, &event->settings);
	if (event->kind == DOMAIN_EVENT_SERVICE)
		return decode_service(body, arena, &event->service);
	event->lifecycle = cursor_bounded(body, UINT32_MAX);
	return true;
}
