/* Open handles on Xen. Whoever holds them has full control of the host. */
#pragma once

#include <xencall.h>
#include <xenctrl.h>
#include <xenforeignmemory.h>

#include <xprof/arch/paging.h>
#include <xprof/base/error.h>
#include <xprof/base/vec.h>
#include <xprof/stream/records.h>

/* Give this to Xen's libraries, which print their failures otherwise. */
extern xentoollog_logger xen_silence;

/* A vCPU's count steps back by as much as the clocks of two physical CPUs differ. */
#define MAX_CLOCK_SKEW NS_PER_MS

struct xen_handles {
	xc_interface *control;
	xencall_handle *call;
	xenforeignmemory_handle *memory;
};

/* The error says whether this is no dom0, privilege is lacking, or libxenctrl does not match. */
MUST_CHECK struct error *xen_handles_init(struct xen_handles *handles);
void xen_handles_deinit(struct xen_handles *handles);

/* Domain ids are reused, and a reboot keeps the UUID but not the id. */
struct domain_key {
	uint32_t domid;
	xen_domain_handle_t uuid;
};

struct uuid_text {
	char text[sizeof("01234567-89ab-cdef-0123-456789abcdef")];
};

struct uuid_text uuid_format(const xen_domain_handle_t uuid);

/* 1 if it exists, even as a zombie; 0 if not; -1, with errno, if Xen cannot be asked. */
int domain_info(const struct xen_handles *handles, uint32_t domid, xc_domaininfo_t *info);

/* False once that domain is gone or dying. */
bool domain_key_info(const struct xen_handles *handles, const struct domain_key *domain,
		     xc_domaininfo_t *info);

typedef VEC(xc_domaininfo_t) domain_info_vec;

/* Replaces the list's contents with every domain from that id on, zombies included. */
MUST_CHECK struct error *domains_list(const struct xen_handles *handles, uint32_t first,
				      domain_info_vec *list);

/* Whether it is that domain, whose clock was last seen at cpu_time, and not a successor. */
bool domain_key_matches(const struct domain_key *domain, uint64_t cpu_time,
			const xc_domaininfo_t *info);

/* Neighbouring domains, from one hypercall. Past a page, libxenctrl would map memory for each. */
struct domain_batch {
	int count;
	xc_domaininfo_t domains[XEN_PAGE_BYTES / sizeof(xc_domaininfo_t)];
};

/* Like domain_key_info, but asks Xen only if the id is outside the batch. NULL if it is gone. */
const xc_domaininfo_t *domain_batch_find(struct domain_batch *batch,
					 const struct xen_handles *handles,
					 const struct domain_key *domain);

void hypervisor_build_id(const struct xen_handles *handles, struct build_id *id);
