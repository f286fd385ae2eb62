/* Maps and caches a guest's frames, but only while that cannot harm the guest. */
#include "pages.h"

#include <string.h>
#include <sys/mman.h>

#include <xprof/base/map.h>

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
	if (!pages->guest->is_hvm)
		return NULL;
	if (!domain_key_info(handles, domain, &info) ||
	    !domain_pod_target(handles, domain->domid, &on_demand))
		return "Xen does not say whether its memory is safe to read";
	if (on_demand.pod_entries > on_demand.pod_cache_pages)
		return "its memory is populated on demand, so reading it could crash it (let it "
		       "balloon down, or set memory to maxmem)";
	return info.paged_pages ? "part of its memory is paged out" : NULL;
}

void guest_pages_init(struct guest_pages *pages, const struct xen *xen, const struct guest *guest)
{
	*pages = (struct guest_pages){ .xen = xen, .guest = guest };
	pages->forbidden = why_forbidden(pages);
}

static void drop(const struct guest_pages *pages, struct cached_page *page)
{
	if (page->bytes)
		xenforeignmemory_unmap(pages->xen->handles.memory, page->bytes, 1);
	*page = (struct cached_page){ 0 };
}

void guest_pages_release(struct guest_pages *pages)
{
	for (size_t i = 0; i < CACHED_PAGES; i++)
		drop(pages, &pages->cache[i]);
}

/*
 * A PV frame is a machine frame and cannot go stale. An HVM guest can put another page
 * behind it.
 */
void guest_pages_refresh(struct guest_pages *pages)
{
	for (size_t i = 0; i < CACHED_PAGES; i++)
		if (pages->guest->is_hvm || pages->cache[i].used_at <= pages->refreshed_at)
			drop(pages, &pages->cache[i]);
	pages->refreshed_at = pages->clock;
	pages->forbidden = why_forbidden(pages);
}

static uint8_t *map(struct guest_pages *pages, const xen_pfn_t *frames, size_t count, int *errors)
{
	pages->forbidden = why_forbidden(pages);
	if (pages->forbidden)
		return NULL;
	return xenforeignmemory_map(pages->xen->handles.memory, pages->guest->key.domid, PROT_READ,
				    count, frames, errors);
}

const void *guest_page(struct guest_pages *pages, uint64_t frame)
{
	struct cached_page *set =
		&pages->cache[hash_u64(frame) % (CACHED_PAGES / CACHE_WAYS) * CACHE_WAYS];
	struct cached_page *oldest = set;

	for (struct cached_page *page = set; page < set + CACHE_WAYS; page++) {
		if (page->bytes && page->frame == frame) {
			page->used_at = ++pages->clock;
			return page->bytes;
		}
		if (page->used_at < oldest->used_at)
			oldest = page;
	}

	void *bytes = map(pages, &(xen_pfn_t){ frame }, 1, NULL);

	if (bytes) {
		drop(pages, oldest);
		*oldest = (struct cached_page){ frame, ++pages->clock, bytes };
	}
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

	uint8_t *bytes = mapped ? map(pages, wanted, mapped, errors) : NULL;

	for (size_t i = 0, at = 0; i < count; i++) {
		if (!present[i])
			continue;
		present[i] = bytes && !errors[at];
		if (present[i])
			memcpy(to[i], bytes + at * XEN_PAGE_BYTES, XEN_PAGE_BYTES);
		at++;
	}
	if (bytes)
		xenforeignmemory_unmap(pages->xen->handles.memory, bytes, mapped);
}
