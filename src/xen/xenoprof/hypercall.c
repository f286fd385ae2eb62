/* The steps of a xenoprof session. */
#include "hypercall.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* More than fit: Xen cuts it down to its 32 pages, and the first request holds for good. */
#define SAMPLES_WANTED 16384
#define MAX_RING_PAGES 32
#define SETTLE_TIME (20 * NS_PER_MS)
#define BUSY_RETRIES 10

/* 0, or the error number. argument is copied both ways. */
static int call(const struct xen_handles *handles, unsigned int op, void *argument, size_t size)
{
	void *buffer = size ? xencall_alloc_buffer(handles->call, size) : NULL;

	if (size && !buffer)
		return ENOMEM;
	if (size)
		memcpy(buffer, argument, size);

	int errnum = xencall2(handles->call, __HYPERVISOR_xenoprof_op, op, (uintptr_t)buffer) < 0
			     ? errno
			     : 0;

	if (size) {
		memcpy(argument, buffer, size);
		xencall_free_buffer(handles->call, buffer);
	}
	return errnum;
}

static int call_bare(const struct xen_handles *handles, unsigned int op)
{
	return call(handles, op, NULL, 0);
}

static struct error *failure(int errnum, const char *step)
{
	return errnum ? error_system(errnum, "xenoprof cannot %s", step) : NULL;
}

/* Xen answers this query only for the domain that has a session. */
enum xenoprof_state xenoprof_state(const struct xen_handles *handles)
{
	int errnum = call_bare(handles, XENOPROF_get_ibs_caps);

	if (errnum == ENOSYS)
		return XENOPROF_IS_ABSENT;
	return errnum == EPERM ? XENOPROF_IS_FREE : XENOPROF_IS_IN_USE;
}

/* release_counters frees what the NMI handler uses before it removes the handler: let NMIs land. */
void xenoprof_stop(const struct xen_handles *handles)
{
	if (call_bare(handles, XENOPROF_stop) == 0)
		sleep_ns(SETTLE_TIME);
}

/* Each step is refused, harmlessly, if the session never got that far. */
void xenoprof_reset(const struct xen_handles *handles)
{
	xenoprof_stop(handles);
	call_bare(handles, XENOPROF_disable_virq);
	call_bare(handles, XENOPROF_release_counters);
	call_bare(handles, XENOPROF_reset_passive_list);
	call_bare(handles, XENOPROF_reset_active_list);
	call_bare(handles, XENOPROF_shutdown);
}

struct error *xenoprof_begin(const struct xen_handles *handles, struct xenoprof_init *cpu)
{
	*cpu = (struct xenoprof_init){ 0 };

	int errnum = call(handles, XENOPROF_init, cpu, sizeof(*cpu));

	if (errnum == ENODEV)
		return error_new("xenoprof does not support this CPU");
	TRY(failure(errnum, "begin"));
	cpu->cpu_type[sizeof(cpu->cpu_type) - 1] = '\0';
	return cpu->is_primary ? NULL : error_new("xenoprof belongs to another domain");
}

/*
 * dom0 is listed before it gets its rings, because only a listed domain can give them back: that
 * way xenoprof_reset undoes a death at any point.
 */
static int share_own_rings(const struct xen_handles *handles, struct xenoprof_get_buffer *shared)
{
	domid_t dom0 = 0;
	int errnum = call(handles, XENOPROF_set_active, &dom0, sizeof(dom0));

	/*
	 * A recorder that is still dying has them mapped. Giving back half-shared pages
	 * panics Xen.
	 */
	for (int tries = 0; !errnum || (errnum == EBUSY && tries < BUSY_RETRIES); tries++) {
		if (tries)
			sleep_ns(SETTLE_TIME);
		errnum = call(handles, XENOPROF_get_buffer, shared, sizeof(*shared));
		if (!errnum)
			return 0;
	}
	return errnum;
}

static struct error *share_dom0(const struct xen_handles *handles,
				struct xenoprof_get_buffer *shared)
{
	int errnum = share_own_rings(handles, shared);

	if (errnum == EBUSY) {
		/* Another profiler took the rings and died before it listed dom0. */
		call_bare(handles, XENOPROF_disable_virq);
		call_bare(handles, XENOPROF_reset_active_list);
		errnum = share_own_rings(handles, shared);
	}
	if (errnum)
		call_bare(handles, XENOPROF_reset_active_list);
	if (errnum == EBUSY)
		return error_new(
			"xenoprof cannot have the counters: a vPMU or another profiler has them");
	return failure(errnum, "share its buffers");
}

static struct error *map_rings(const struct xen_handles *handles, uint64_t address, int32_t count,
			       int32_t stride, struct xenoprof_rings *rings)
{
	xen_pfn_t frames[MAX_RING_PAGES];
	size_t pages = ((size_t)count * (size_t)stride + XEN_PAGE_BYTES - 1) / XEN_PAGE_BYTES;

	if (count <= 0 || stride < (int32_t)sizeof(struct xenoprof_buf) || pages > MAX_RING_PAGES)
		return error_new(
			"xenoprof describes its buffers in a way that xprof does not know");
	for (size_t i = 0; i < pages; i++)
		frames[i] = address / XEN_PAGE_BYTES + i;

	uint8_t *mapped = xenforeignmemory_map(handles->memory, DOMID_SELF, PROT_READ | PROT_WRITE,
					       pages, frames, NULL);

	if (!mapped)
		return error_system(errno, "cannot map xenoprof's buffers");
	*rings = (struct xenoprof_rings){ mapped, pages, (size_t)count, (size_t)stride };
	return NULL;
}

struct error *xenoprof_add_domain(const struct xen_handles *handles, uint32_t domid,
				  struct xenoprof_rings *rings)
{
	struct xenoprof_get_buffer own = { .max_samples = SAMPLES_WANTED };
	struct xenoprof_passive guest = { .domain_id = (domid_t)domid,
					  .max_samples = SAMPLES_WANTED };

	if (domid == 0) {
		TRY(share_dom0(handles, &own));
		return map_rings(handles, own.buf_gmaddr, own.nbuf, own.bufsize, rings);
	}

	int errnum = call(handles, XENOPROF_set_passive, &guest, sizeof(guest));

	if (errnum)
		return error_system(errnum, "xenoprof cannot take domain %u", domid);
	return map_rings(handles, guest.buf_gmaddr, guest.nbuf, guest.bufsize, rings);
}

void xenoprof_unmap(const struct xen_handles *handles, struct xenoprof_rings *rings)
{
	if (rings->pages)
		xenforeignmemory_unmap(handles->memory, rings->pages, rings->page_count);
	*rings = (struct xenoprof_rings){ 0 };
}

struct error *xenoprof_start(const struct xen_handles *handles,
			     const struct xenoprof_counter slots[XENOPROF_COUNTER_SLOTS])
{
	TRY(failure(call_bare(handles, XENOPROF_reserve_counters), "reserve the counters"));
	for (uint32_t slot = 0; slot < XENOPROF_COUNTER_SLOTS; slot++) {
		struct xenoprof_counter counter = slots[slot];

		counter.ind = slot;
		TRY(failure(call(handles, XENOPROF_counter, &counter, sizeof(counter)),
			    "program a counter"));
	}

	struct xenoprof_ibs_counter no_ibs = { 0 };

	call(handles, XENOPROF_ibs_counter, &no_ibs, sizeof(no_ibs));
	TRY(failure(call_bare(handles, XENOPROF_setup_events), "set up its events"));
	TRY(failure(call_bare(handles, XENOPROF_enable_virq), "install its NMI handler"));
	return failure(call_bare(handles, XENOPROF_start), "start");
}
