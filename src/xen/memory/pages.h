/* Read-only mappings of one guest's pages, by frame. For one thread. */
#pragma once

#include <xprof/arch/paging.h>
#include <xprof/base/map.h>

#include "session.h"

#define PREFETCH_MAX_PAGES 192

struct cached_page {
	uint64_t frame;
	uint64_t used_at;
	uint8_t *bytes;
	bool is_in_bundle;
};

struct guest_pages {
	const struct xen *xen;
	const struct guest *guest;
	const char *forbidden; /* why no page may be mapped just now, and the remedy; or NULL */
	bool was_asked;	       /* about that, since the last guest_pages_begin */
	uint64_t clock, refreshed_at;
	VEC(struct cached_page) cached;
	struct map places;	 /* from a frame to its index in cached, plus one */
	VEC(xen_pfn_t) to_renew; /* in use until the last refresh, which had to unmap them */
	uint8_t *bundle;	 /* the one mapping that renewed them */
	size_t bundle_pages;
	uint8_t *prefetched; /* one mapping of pages that are not worth keeping */
	size_t prefetched_pages;
	struct map prefetched_frames; /* from a frame to its bytes */
};

void guest_pages_init(struct guest_pages *pages, const struct xen *xen, const struct guest *guest);

/* A mapping holds on to its page, which delays ballooning and destruction. */
void guest_pages_release(struct guest_pages *pages);

/* Call about once a second: lets go of what is unused, or may be stale. */
void guest_pages_refresh(struct guest_pages *pages);

/* Pages that are kept are read between these two, which do the work that a pause should not. */
void guest_pages_begin(struct guest_pages *pages);
void guest_pages_end(struct guest_pages *pages);

/* Maps at once those that are not mapped yet, until the next prefetch or end. */
void guest_pages_prefetch(struct guest_pages *pages, const uint64_t *frames, size_t count);

/* Valid until the next end, prefetch, refresh or release; NULL if it cannot or must not be mapped.
 */
const void *guest_page(struct guest_pages *pages, uint64_t frame);

/* Copies many pages with one mapping. It clears present where a frame could not be mapped. */
void guest_pages_copy(struct guest_pages *pages, const uint64_t *frames, size_t count,
		      uint8_t (*to)[XEN_PAGE_BYTES], bool *present);
