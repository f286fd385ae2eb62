/* Maps and caches a guest's frames, but only while that cannot harm the guest. */
#include "pages.h"

#include <string.h>
#include <sys/mman.h>

/* The most that stay mapped. Each is a mapping of its own, of which Linux allows 65,530. */
#define PAGES_PER_GUEST 256
#define PAGES_PER_VCPU 64
#define PAGES_PER_HOST 32768

/*
 * Even a read-only mapping populates a populate-on-demand page, and Xen kills a guest whose pool
 * has run dry. Mapping a page that is paged out waits for the pager.
 */
static const char *why_forbidden(const struct guest_pages *pages)
{
	const struct xen_handles *handles = &pages->xen->handles;
	const struct domain_key *domain = &pages->guest->key;
	struct xen_pod_target on_demand;
	struct domain_info info;

	if (!pages->xen->options->guest_memory)
		return "--guest-memory=off forbids reading its memory";
	if (!pages->guest->is_hvm || pages->guest->is_always_populated)
		return NULL;
	if (!domain_key_info(handles, domain, &info) ||
	    !domain_pod_target(handles, domain->domid, &on_demand))
		return "Xen does not say whether its memory is safe to read";
	if (on_demand.pod_entries > on_demand.pod_cache_pages)
		return "its memory is populated on demand, so reading it could crash it (let it "
		       "balloon down, or set memory to maxmem)";
	return info.paged_pages ? "part of its memory is paged out" : NULL;
}

static void ask_whether_safe(struct guest_pages *pages)
{
	pages->forbidden = why_forbidden(pages);
	pages->was_asked = true;
}

void guest_pages_init(struct guest_pages *pages, const struct xen *xen, const struct guest *guest)
{
	*pages = (struct guest_pages){ .xen = xen, .guest = guest };
	ask_whether_safe(pages);
}

static uint8_t *map(struct guest_pages *pages, const xen_pfn_t *frames, size_t count, int *errors)
{
	if (!pages->was_asked)
		ask_whether_safe(pages);
	if (pages->forbidden)
		return NULL;
	return xenforeignmemory_map(pages->xen->handles.memory, pages->guest->key.domid, PROT_READ,
				    count, frames, errors);
}

static void unmap(const struct guest_pages *pages, void *bytes, size_t count)
{
	if (bytes)
		xenforeignmemory_unmap(pages->xen->handles.memory, bytes, count);
}

static bool remember(struct guest_pages *pages, struct cached_page page)
{
	return vec_reserve(&pages->cached, pages->cached.len + 1) &&
	       map_put(&pages->places, page.frame, pages->cached.len + 1) &&
	       vec_push(&pages->cached, page);
}

static void drop_unused_since(struct guest_pages *pages, uint64_t time)
{
	const size_t count = pages->cached.len;

	pages->cached.len = 0;
	map_deinit(&pages->places);
	for (size_t i = 0; i < count; i++) {
		const struct cached_page page = pages->cached.data[i];

		if ((page.used_at <= time || !remember(pages, page)) && !page.is_in_bundle)
			unmap(pages, page.bytes, 1);
	}
}

static void drop_prefetched(struct guest_pages *pages)
{
	unmap(pages, TAKE(pages->prefetched), pages->prefetched_pages);
	map_deinit(&pages->prefetched_frames);
}

static void drop_all(struct guest_pages *pages)
{
	drop_prefetched(pages);
	drop_unused_since(pages, UINT64_MAX);
	unmap(pages, TAKE(pages->bundle), pages->bundle_pages);
}

void guest_pages_release(struct guest_pages *pages)
{
	drop_all(pages);
	vec_deinit(&pages->cached);
	vec_deinit(&pages->to_renew);
}

static bool has_unused_in_bundle(const struct guest_pages *pages)
{
	size_t used = 0;

	vec_each(page, &pages->cached)
		used += page->is_in_bundle;
	return pages->bundle && used < pages->bundle_pages;
}

/* A PV frame is a machine frame and cannot go stale. An HVM guest can put another page behind it.
 */
void guest_pages_refresh(struct guest_pages *pages)
{
	/* Were a guest that is polled seldom to lose its pages, each poll would cost far more. */
	const bool was_read = pages->clock != pages->refreshed_at;

	if (was_read)
		drop_unused_since(pages, pages->refreshed_at);
	if (pages->guest->is_hvm || has_unused_in_bundle(pages) || !was_read) {
		vec_each(page, &pages->cached)
			if (!vec_push(&pages->to_renew, page->frame))
				break;
		drop_all(pages);
	}
	pages->refreshed_at = pages->clock;
}

/* One mapping of many pages costs little more than that of one. */
static void renew(struct guest_pages *pages)
{
	const size_t count = pages->to_renew.len;
	AUTO_FREE int *errors = calloc(count, sizeof(*errors));

	pages->to_renew.len = 0;
	if (!errors || pages->bundle)
		return;
	pages->bundle = map(pages, pages->to_renew.data, count, errors);
	pages->bundle_pages = count;
	for (size_t i = 0; pages->bundle && i < count; i++)
		if (!errors[i])
			remember(pages,
				 (struct cached_page){ pages->to_renew.data[i], pages->refreshed_at,
						       pages->bundle + i * XEN_PAGE_BYTES, true });
}

void guest_pages_begin(struct guest_pages *pages)
{
	pages->was_asked = false;
	if (pages->clock++ == pages->refreshed_at)
		ask_whether_safe(pages);
	if (pages->to_renew.len)
		renew(pages);
}

static int latest_first(const void *one, const void *other)
{
	return COMPARE(((const struct cached_page *)other)->used_at,
		       ((const struct cached_page *)one)->used_at);
}

void guest_pages_end(struct guest_pages *pages)
{
	const size_t wanted = MAX(PAGES_PER_GUEST, (size_t)PAGES_PER_VCPU * pages->guest->vcpus);
	/* The reader of a guest's threads has a cache of its own. */
	const size_t caches = pages->xen->guests.len * (pages->xen->options->off_cpu ? 2 : 1);
	const size_t most = MIN(wanted, PAGES_PER_HOST / MAX(caches, 1));

	drop_prefetched(pages);
	if (pages->cached.len <= most)
		return;
	vec_sort(&pages->cached, latest_first);
	drop_unused_since(pages, pages->cached.data[most - most / 4].used_at);
}

void guest_pages_prefetch(struct guest_pages *pages, const uint64_t *frames, size_t count)
{
	xen_pfn_t wanted[PREFETCH_MAX_PAGES] = { 0 };
	int errors[PREFETCH_MAX_PAGES];
	size_t missing = 0;

	drop_prefetched(pages);
	for (size_t i = 0; i < MIN(count, PREFETCH_MAX_PAGES); i++)
		if (!map_get(&pages->places, frames[i]))
			wanted[missing++] = frames[i];
	pages->prefetched = missing > 1 ? map(pages, wanted, missing, errors) : NULL;
	pages->prefetched_pages = missing;
	for (size_t i = 0; pages->prefetched && i < missing; i++)
		if (!errors[i] && !map_put_pointer(&pages->prefetched_frames, wanted[i],
						   pages->prefetched + i * XEN_PAGE_BYTES))
			break;
}

const void *guest_page(struct guest_pages *pages, uint64_t frame)
{
	const uint64_t place = map_get(&pages->places, frame);

	if (place) {
		pages->cached.data[place - 1].used_at = ++pages->clock;
		return pages->cached.data[place - 1].bytes;
	}

	uint8_t *bytes = map_get_pointer(&pages->prefetched_frames, frame);

	if (bytes)
		return bytes;
	bytes = map(pages, &(xen_pfn_t){ frame }, 1, NULL);
	if (bytes && !remember(pages, (struct cached_page){ frame, ++pages->clock, bytes, false }))
		unmap(pages, TAKE(bytes), 1);
	return bytes;
}

void guest_pages_copy(struct guest_pages *pages, const uint64_t *frames, size_t count,
		      uint8_t (*to)[XEN_PAGE_BYTES], bool *present)
{
	xen_pfn_t wanted[WINDOW_PAGES] = { 0 };
	int errors[WINDOW_PAGES];
	size_t mapped = 0;

	for (size_t i = 0; i < count; i++)
		if (present[i])
			wanted[mapped++] = frames[i];

	pages->was_asked = false;

	uint8_t *bytes = mapped ? map(pages, wanted, mapped, errors) : NULL;

	for (size_t i = 0, at = 0; i < count; i++) {
		if (!present[i])
			continue;
		present[i] = bytes && !errors[at];
		if (present[i])
			memcpy(to[i], bytes + at * XEN_PAGE_BYTES, XEN_PAGE_BYTES);
		at++;
	}
	unmap(pages, bytes, mapped);
}
