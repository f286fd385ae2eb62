/* Makes domctls and sysctls through libxencall, alone or as a multicall. */
#include "control.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

/* No call returns this, so an entry that still has it was never reached. */
#define NOT_RUN ((xen_ulong_t)-ECANCELED)

union control_call {
	struct xen_domctl domctl;
	struct xen_sysctl sysctl;
};

struct call_page call_page_take(const struct xen_handles *handles)
{
	return (struct call_page){ handles->call, xencall_alloc_buffer_pages(handles->call, 1) };
}

void call_page_release(struct call_page *page)
{
	int errnum = errno;

	xencall_free_buffer_pages(page->call, TAKE(page->bytes), 1);
	errno = errnum;
}

static bool control(const struct xen_handles *handles, unsigned int hypercall, void *operation,
		    size_t size)
{
	AUTO_CALL_PAGE page = call_page_take(handles);

	if (!page.bytes)
		return false;
	memcpy(page.bytes, operation, size);
	if (xencall1(handles->call, hypercall, (uintptr_t)page.bytes) < 0)
		return false;
	memcpy(operation, page.bytes, size);
	return true;
}

bool xen_domctl(const struct xen_handles *handles, struct xen_domctl *operation)
{
	operation->interface_version = handles->release.domctl;
	return control(handles, __HYPERVISOR_domctl, operation, sizeof(*operation));
}

bool xen_sysctl(const struct xen_handles *handles, struct xen_sysctl *operation)
{
	operation->interface_version = handles->release.sysctl;
	return control(handles, __HYPERVISOR_sysctl, operation, sizeof(*operation));
}

bool xen_command(const struct xen_handles *handles, unsigned int hypercall, unsigned int command,
		 void *argument, size_t size)
{
	AUTO_CALL_PAGE page = call_page_take(handles);

	assert(size <= XEN_PAGE_BYTES);
	if (!page.bytes)
		return false;
	memcpy(page.bytes, argument, size);
	if (xencall2(handles->call, hypercall, command, (uintptr_t)page.bytes) < 0)
		return false;
	memcpy(argument, page.bytes, size);
	return true;
}

struct error *xen_batch_init(struct xen_batch *batch, const struct xen_handles *handles,
			     size_t capacity, size_t buffer_bytes)
{
	size_t bytes = capacity * (sizeof(*batch->entries) + sizeof(*batch->calls)) + buffer_bytes;

	*batch = (struct xen_batch){ .handles = handles,
				     .capacity = capacity,
				     .pages = (bytes + XEN_PAGE_BYTES - 1) / XEN_PAGE_BYTES };
	batch->entries = xencall_alloc_buffer_pages(handles->call, batch->pages);
	TRY_ALLOC(batch->entries);
	batch->calls = (union control_call *)(batch->entries + capacity);
	batch->buffer = batch->calls + capacity;
	return NULL;
}

void xen_batch_deinit(struct xen_batch *batch)
{
	if (batch->entries)
		xencall_free_buffer_pages(batch->handles->call, batch->entries, batch->pages);
	*batch = (struct xen_batch){ 0 };
}

static union control_call *add(struct xen_batch *batch, unsigned int hypercall)
{
	assert(batch->count < batch->capacity);

	union control_call *call = memset(&batch->calls[batch->count], 0, sizeof(*call));

	batch->entries[batch->count++] =
		(multicall_entry_t){ hypercall, NOT_RUN, { (uintptr_t)call } };
	return call;
}

struct xen_domctl *xen_batch_domctl(struct xen_batch *batch, uint32_t command, uint32_t domid)
{
	struct xen_domctl *call = &add(batch, __HYPERVISOR_domctl)->domctl;

	call->cmd = command;
	call->interface_version = batch->handles->release.domctl;
	call->domain = (domid_t)domid;
	return call;
}

struct xen_sysctl *xen_batch_sysctl(struct xen_batch *batch, uint32_t command)
{
	struct xen_sysctl *call = &add(batch, __HYPERVISOR_sysctl)->sysctl;

	call->cmd = command;
	call->interface_version = batch->handles->release.sysctl;
	return call;
}

void xen_batch_run(struct xen_batch *batch)
{
	xencall_handle *xen = batch->handles->call;

	if (batch->count > 1 && batch->handles->has_multicall) {
		xencall2(xen, __HYPERVISOR_multicall, (uintptr_t)batch->entries, batch->count);
		return;
	}
	for (multicall_entry_t *entry = batch->entries; entry < batch->entries + batch->count;
	     entry++)
		entry->result = xencall1(xen, (unsigned int)entry->op, entry->args[0]) < 0
					? (xen_ulong_t)-errno
					: 0;
}

int xen_batch_errno(const struct xen_batch *batch, const void *call)
{
	int result = (int)batch->entries[(const union control_call *)call - batch->calls].result;

	return result < 0 ? -result : 0;
}
