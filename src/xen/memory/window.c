/* Serves the resolver's requests about a guest. */
#include <elf.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include <xprof/base/io.h>
#include <xprof/base/tree.h>

#include "vcpu/shim_x86.h"

/* A guest that has run this long without 64-bit paging is not about to begin. */
#define START_UP_NS (2 * NS_PER_S)
#define MAX_SHIM_TRIES 16
#define MAX_HOLES_SKIPPED 512

static void post_plan(struct xen *xen, uint32_t id, const struct posted_plan *plan)
{
	struct guest *guest = xen_lock_guest(xen, id);

	if (!guest)
		return;
	guest->plan = *plan;
	xen_unlock_guest(xen);
}

/*
 * The table that a vCPU is on may be freed at any moment, and asking for it stops that vCPU. The
 * kernel's own is fit to use once it maps itself.
 */
static void keep_kernel_root(struct xen *xen, struct guest_pages *pages,
			     const struct paging *paging)
{
	struct posted_plan posted = { .plan = pages->guest->plan.plan, .kernel = *paging };
	uint64_t address = posted.plan.kernel_root;
	uint64_t frame, again, hole;

	if (!address || !guest_translate(pages, paging, address, &frame, &hole))
		return;
	host_arch->paging.set_root(&posted.kernel, true, frame << XEN_PAGE_BITS);
	if (guest_translate(pages, &posted.kernel, address, &again, &hole) && again == frame)
		post_plan(xen, pages->guest->id, &posted);
}

static struct error *not_64_bit(bool is_starting)
{
	const bool is_arm = host_arch->elf_machine == EM_AARCH64;
	struct error *error =
		error_new("it is not running a 64-bit kernel%s%s",
			  is_arm ? " with its MMU and caches on" : "", is_starting ? " yet" : "");

	error->errnum = ENOEXEC;
	return is_starting ? error_with_code(ERROR_GUEST_STARTING, error) : error;
}

static struct error *find_kernel_paging(struct xen *xen, struct guest_pages *pages,
					struct paging *paging)
{
	CLEANUP(register_reader_deinit)
	struct register_reader reader = register_reader_on(&xen->handles);
	const struct guest *guest = pages->guest;
	struct registers registers;
	struct domain_info info;

	if (pages->forbidden)
		return error_new("%s", pages->forbidden);
	if (!domain_key_info(&xen->handles, &guest->key, &info))
		return error_new("it has ended");
	*paging = guest->plan.kernel;
	if (paging->levels)
		return NULL;
	for (int tries = 0; tries < MAX_SHIM_TRIES; tries++) {
		if (!registers_read(&reader, guest, 0, &registers) || !registers.paging.levels)
			return not_64_bit(info.cpu_time < START_UP_NS && !guest->is_32_bit_pv);
		*paging = registers.paging;
		if (!registers.task_state)
			paging_reveal_kernel(pages, paging);
		else if (!shim_reveal_kernel(pages, &registers, paging))
			continue;
		keep_kernel_root(xen, pages, paging);
		return NULL;
	}
	return error_new("its shim keeps its page tables in a way that xprof does not know");
}

/* A search would otherwise ask for each empty window, and every request stops a vCPU. */
static uint64_t skip_empty_windows(struct guest_pages *pages, const struct paging *paging,
				   uint64_t address)
{
	uint64_t frame, hole;

	for (int i = 0; i < MAX_HOLES_SKIPPED && address &&
			!guest_translate(pages, paging, address, &frame, &hole) &&
			hole >= WINDOW_PAGES * XEN_PAGE_BYTES;
	     i++)
		address = (address | (hole - 1)) + 1;
	return address;
}

static struct error *fill(struct xen *xen, const struct guest *guest, uint64_t address,
			  size_t count, struct guest_window *window)
{
	CLEANUP(guest_pages_release) struct guest_pages pages;
	uint64_t frames[WINDOW_PAGES];
	bool present[WINDOW_PAGES] = { false };
	uint64_t hole = XEN_PAGE_BYTES;
	bool mapped = false;
	struct paging paging;

	guest_pages_init(&pages, xen, guest);
	if (!count || count > WINDOW_PAGES || address % XEN_PAGE_BYTES)
		return error_new("not a valid request for guest memory");
	TRY(find_kernel_paging(xen, &pages, &paging));
	window->page_bits = paging.page_bits;
	/* A search through Linux's range begins so. Where that has much else, it is led past it. */
	if (host_arch->paging.find_linux && count == WINDOW_PAGES &&
	    address == host_arch->addresses.linux_kernel.start) {
		memset(window->present, false, sizeof(window->present));
		window->resume = paging_find_linux(&pages, &paging);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		present[i] = mapped = guest_translate(&pages, &paging, address + i * XEN_PAGE_BYTES,
						      &frames[i], &hole);

	uint64_t last = address + (count - 1) * XEN_PAGE_BYTES;

	window->resume = (last | ((mapped ? XEN_PAGE_BYTES : hole) - 1)) + 1;
	if (count == WINDOW_PAGES && !mapped)
		window->resume = skip_empty_windows(&pages, &paging, window->resume);
	guest_pages_copy(&pages, frames, count, window->pages, present);
	memcpy(window->present, present, count * sizeof(*present));
	return pages.forbidden ? error_new("%s", pages.forbidden) : NULL;
}

static struct error *gather(struct xen *xen, const struct guest *guest, const uint64_t *addresses,
			    size_t count, struct guest_window *window)
{
	CLEANUP(guest_pages_release) struct guest_pages pages;
	uint64_t frames[GATHER_PAGES], hole;
	bool present[GATHER_PAGES];
	struct paging paging;

	guest_pages_init(&pages, xen, guest);
	if (!count || count > GATHER_PAGES)
		return error_new("not a valid request for guest memory");
	TRY(find_kernel_paging(xen, &pages, &paging));
	for (size_t i = 0; i < count; i++)
		present[i] = is_upper_half(addresses[i]) &&
			     guest_translate(&pages, &paging, addresses[i], &frames[i], &hole);
	guest_pages_copy(&pages, frames, count, window->pages, present);
	memcpy(window->present, present, count * sizeof(*present));
	return pages.forbidden ? error_new("%s", pages.forbidden) : NULL;
}

/* Its kernel's tables, which the plan is made from, are read only once. The rest goes on. */
static struct error *read_pages(struct xen *xen, const struct guest *guest,
				const struct guest_request *asked, struct guest_window *window)
{
	const uint64_t began = monotonic_ns();
	struct error *error = asked->type == GUEST_READ
				      ? fill(xen, guest, asked->address, asked->pages, window)
				      : gather(xen, guest, asked->scattered, asked->pages, window);

	if (guest->plan.plan.stack_bytes)
		host_budget_charge_read(&xen->budget, began);
	return error;
}

static bool names_jit_code(const char *path)
{
	return fnmatch("/tmp/perf-*.map", path, FNM_PATHNAME) == 0 ||
	       fnmatch("/tmp/" JITDUMP_PATTERN, path, FNM_PATHNAME) == 0;
}

static struct error *open_guest_file(const struct image_options *images, uint32_t root,
				     const char *path, int *fd)
{
	char magic[SELFMAG] = "";
	struct stat status;
	size_t got;

	if (root >= images->guest_roots.len)
		return error_new("there is no such --guest-root");
	TRY(open_in_root(images->guest_roots.data[root].path, path, fd));
	/* A kernel's interfaces, which a read may change or wait for, have no true size. */
	if (names_jit_code(path))
		return fstat(*fd, &status) == 0 && status.st_size ? NULL : error_new("it is empty");
	if (fstat(*fd, &status) == 0 && status.st_size >= (off_t)sizeof(Elf32_Ehdr))
		TRY(read_at(*fd, 0, magic, sizeof(magic), &got));
	return memcmp(magic, ELFMAG, SELFMAG) == 0 ? NULL : error_new("not an ELF file");
}

struct error *xen_serve_guest(void *context, const struct request *request,
			      struct guest_window *window, int *fd)
{
	const struct guest_request *asked = &request->guest;
	struct xen *xen = context;
	struct guest guest;

	*fd = -1;
	if (!xen_copy_guest(xen, asked->domain, &guest))
		return error_new("it is not a listed guest");
	if (asked->type == GUEST_READ || asked->type == GUEST_GATHER)
		return read_pages(xen, &guest, asked, window);
	if (asked->type == GUEST_OPEN)
		return open_guest_file(xen->options->images, asked->root, request->path, fd);
	if (asked->type != GUEST_PLAN || asked->plan.stack_bytes > PLAN_STACK_MAX_BYTES)
		return error_new("not a valid request about a guest");
	post_plan(xen, guest.id, &(struct posted_plan){ .plan = asked->plan });
	return NULL;
}
