/*
 * Makes Xen's control calls, domctl and sysctl, in the running release's version. libxenctrl speaks
 * only the version that it was built for. A call is one ioctl, and maps no memory.
 *
 * The structures are those of the headers at hand, whichever release they are from. So use only
 * commands and fields that test/programs/xen_layout.c lists: they are the same in every release.
 */
#pragma once

#include "handles.h"

/* Xen reads and writes only locked memory. This is a zeroed page of it, from libxencall's cache. */
struct call_page {
	xencall_handle *call;
	void *bytes; /* NULL if there is no memory: then the calls below fail */
};

struct call_page call_page_take(const struct xen_handles *handles);
void call_page_release(struct call_page *page); /* keeps errno */
#define AUTO_CALL_PAGE CLEANUP(call_page_release) struct call_page

/* For any thread. They return false, with errno, on failure. Buffers must be in a call_page. */
bool xen_domctl(const struct xen_handles *handles, struct xen_domctl *operation);
bool xen_sysctl(const struct xen_handles *handles, struct xen_sysctl *operation);

/* For the hypercalls that take a command and a structure, which is copied in and out. */
bool xen_command(const struct xen_handles *handles, unsigned int hypercall, unsigned int command,
		 void *argument, size_t size);

/*
 * Control calls that enter Xen together, as one multicall; for one thread. They run in order, each
 * whether or not the one before failed, and Xen may run other vCPUs between them.
 */
struct xen_batch {
	const struct xen_handles *handles;
	size_t count, capacity, pages;
	multicall_entry_t *entries;
	union control_call *calls;
	void *buffer; /* locked memory for what the calls point to */
};

/* A zeroed batch needs no deinit. */
MUST_CHECK struct error *xen_batch_init(struct xen_batch *batch, const struct xen_handles *handles,
					size_t capacity, size_t buffer_bytes);
void xen_batch_deinit(struct xen_batch *batch);

static inline void xen_batch_clear(struct xen_batch *batch)
{
	batch->count = 0;
}

/* Each adds a call, for which there must be room. Fill in its u, and find the answer there. */
struct xen_domctl *xen_batch_domctl(struct xen_batch *batch, uint32_t command, uint32_t domid);
struct xen_sysctl *xen_batch_sysctl(struct xen_batch *batch, uint32_t command);

/* Clear the batch before it is used again. */
void xen_batch_run(struct xen_batch *batch);

/* 0, or the errno of a call that has run, given as it was returned when it was added. */
int xen_batch_errno(const struct xen_batch *batch, const void *call);
