/* Serves the resolver's requests for a guest kernel's memory. */
#include <string.h>

#include "vcpu/registers.h"

static struct error *find_kernel_paging(struct guest_pages *pages, struct paging *paging)
{
	const struct xen_handles *handles = &pages->xen->handles;
	CLEANUP(register_reader_deinit) struct register_reader reader = register_reader_on(handles);
	struct registers registers;
	xc_domaininfo_t info;

	if (pages->forbidden)
		return error_new("%s", pages->forbidden);
	if (!incarnation_info(handles, &pages->guest->incarnation, &info))
		return error_new("it has ended");
	if (!registers_read(&reader, pages->guest, 0, &registers) || !registers.paging.levels)
		return error_new("it is not running a 64-bit kernel");
	*paging = registers.paging;
	paging_reveal_kernel(pages, paging);
	return NULL;
}

static struct error *fill(struct guest_pages *pages, uint64_t address, size_t count,
			  struct guest_window *window)
{
	uint64_t frames[WINDOW_PAGES];
	bool present[WINDOW_PAGES] = { false };
	uint64_t hole = PAGE_BYTES;
	bool mapped = false;
	struct paging paging;

	TRY(find_kernel_paging(pages, &paging));
	for (size_t i = 0; i < count; i++)
		present[i] = mapped = guest_translate(pages, &paging, address + i * PAGE_BYTES,
						      &frames[i], &hole);

	uint64_t last = address + (count - 1) * PAGE_BYTES;

	window->resume = (last | ((mapped ? PAGE_BYTES : hole) - 1)) + 1;
	guest_pages_copy(pages, frames, count, window->pages, present);
	memcpy(window->present, present, count * sizeof(*present));
	return pages->forbidden ? error_new("%s", pages->forbidden) : NULL;
}

struct error *xen_serve_guest(void *context, const struct request *request,
			      struct guest_window *window, int *fd)
{
	const struct guest_request *asked = &request->guest;
	struct xen *xen = context;
	struct guest guest;

	*fd = -1;
	if (!asked->pages || asked->pages > WINDOW_PAGES || asked->address % PAGE_BYTES)
		return error_new("not a valid request for guest memory");
	if (!xen_copy_guest(xen, asked->domain, &guest))
		return error_new("it is not a listed guest");

	CLEANUP(guest_pages_release) struct guest_pages mapped;

	guest_pages_init(&mapped, xen, &guest);
	return fill(&mapped, asked->address, asked->pages, window);
}
