/* Joins the architecture's walk of page tables to Xen's mappings of a guest's frames. */
#include "page_tables.h"

#include <string.h>

#include <xprof/arch/arch.h>

static const void *map_frame(void *pages, uint64_t frame)
{
	return guest_page(pages, frame);
}

bool guest_translate(struct guest_pages *pages, const struct paging *paging, uint64_t address,
		     uint64_t *frame, uint64_t *hole)
{
	return host_arch->paging.translate(map_frame, pages, paging, address, frame, hole);
}

bool guest_read(struct guest_pages *pages, const struct paging *paging, uint64_t address, void *to,
		size_t size)
{
	for (size_t done = 0; done < size;) {
		uint64_t within = (address + done) % XEN_PAGE_BYTES;
		size_t step = MIN(size - done, XEN_PAGE_BYTES - within);
		const uint8_t *page;
		uint64_t frame, hole;

		if (!guest_translate(pages, paging, address + done, &frame, &hole) ||
		    !(page = guest_page(pages, frame)))
			return false;
		memcpy((uint8_t *)to + done, page + within, step);
		done += step;
	}
	return true;
}

uint64_t paging_find_linux(struct guest_pages *pages, const struct paging *paging)
{
	return host_arch->paging.find_linux(map_frame, pages, paging);
}

void paging_reveal_kernel(struct guest_pages *pages, struct paging *paging)
{
	/* Xen keeps both roots of a PV guest, and gives the kernel's. */
	if (pages->guest->is_hvm)
		host_arch->paging.reveal_kernel(map_frame, pages, paging);
}
