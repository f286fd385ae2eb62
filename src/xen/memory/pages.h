/* Read-only mappings of one guest's pages, by frame. For one thread. */
#pragma once

#include <xprof/arch/paging.h>

#include "session.h"

#define CACHED_PAGES 256
#define CACHE_WAYS 8 /* the slots that one frame may be in */

struct cached_page {
	uint64_t frame;
	uint64_t used_at;
	void *bytes; /* NULL: the slot is free */
};

struct guest_pages {
	const struct xen *xen;
	const struct guest *guest;
	const char *forbidden; /* why no page may be mapped just now, and the remedy; or NULL */
	uint64_t clock;
	uint64_t refreshed_at;
	struct cached_page cache[CACHED_PAGES];
};

void guest_pages_init(struct guest_pages *pages, const struct xen *xen, const struct guest *guest);

/* A mapping holds on to its page, which delays ballooning and destruction. */
void guest_pages_release(struct guest_pages *pages);

/* Call now and then: lets go of what is cached or stale, and asks anew whether reading is safe. */
void guest_pages_refresh(struct guest_pages *pages);

/* Valid until the next call; NULL if the frame cannot or must not be mapped. */
const void *guest_page(struct guest_pages *pages, uint64_t frame);

/* Copies many pages with one mapping. It clears present where a frame could not be mapped. */
void guest_pages_copy(struct guest_pages *pages, const uint64_t *frames, size_t count,
		      uint8_t (*to)[XEN_PAGE_BYTES], bool *present);
