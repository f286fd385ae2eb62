/* Gathers the frames of the kernel addresses that are about to be read. */
#include "prefetch.h"

/* Sizes come from the guest. */
#define MAX_BYTES (2 * XEN_PAGE_BYTES)

void prefetch_add(struct prefetch *prefetch, const struct vcpu_view *view, uint64_t address,
		  size_t size)
{
	const size_t pages =
		(address % XEN_PAGE_BYTES + MIN(size, MAX_BYTES) - 1) / XEN_PAGE_BYTES + 1;
	uint64_t frame, hole;

	for (size_t i = 0; i < pages && prefetch->count < PREFETCH_MAX_PAGES; i++) {
		if (!guest_translate(view->pages, &view->kernel, address + i * XEN_PAGE_BYTES,
				     &frame, &hole))
			return;
		if (!prefetch->count || prefetch->frames[prefetch->count - 1] != frame)
			prefetch->frames[prefetch->count++] = frame;
	}
}
