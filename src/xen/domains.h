/* Asks Xen about domains and their vCPUs, and pauses them. */
#pragma once

#include "handles.h"

/* Domain ids are reused, and a reboot keeps the UUID but not the id. */
struct domain_key {
	uint32_t domid;
	xen_domain_handle_t uuid;
};

struct uuid_text {
	char text[sizeof("01234567-89ab-cdef-0123-456789abcdef")];
};

struct uuid_text uuid_format(const xen_domain_handle_t uuid);

/* While it migrates a guest, xapi ends the UUID with 000000000000 here and 000000000001 there. */
bool uuid_is_migrating(const xen_domain_handle_t uuid);

/* The part of Xen's description of a domain that every release has. */
struct domain_info {
	domid_t domain;
	uint32_t flags; /* XEN_DOMINF_* */
	uint64_t cpu_time;
	uint64_t paged_pages;
	uint32_t nr_online_vcpus, max_vcpu_id;
	uint32_t cpupool;
	uint32_t emulation_flags; /* XEN_X86_EMU_* */
	xen_domain_handle_t handle;
};

/* One entry of an answer to XEN_SYSCTL_getdomaininfolist. */
struct domain_info domain_info_at(const struct xen_handles *handles, const void *list,
				  size_t index);

/* 1 if it exists, even as a zombie; 0 if not; -1, with errno, if Xen cannot be asked. */
int domain_info(const struct xen_handles *handles, uint32_t domid, struct domain_info *info);

/* Whether it is that domain, and not dying. */
bool domain_key_describes(const struct domain_key *domain, const struct domain_info *info);

/* False once that domain is gone or dying. */
bool domain_key_info(const struct xen_handles *handles, const struct domain_key *domain,
		     struct domain_info *info);

typedef VEC(struct domain_info) domain_info_vec;

/* Replaces the list's contents with every domain from that id on, zombies included. */
MUST_CHECK struct error *domains_list(const struct xen_handles *handles, uint32_t first,
				      domain_info_vec *list);

/* Whether it is that domain, whose clock was last seen at cpu_time, and not a successor. */
bool domain_key_matches(const struct domain_key *domain, uint64_t cpu_time,
			const struct domain_info *info);

/* The rest return false, with errno, on failure. */
bool vcpu_info(const struct xen_handles *handles, uint32_t domid, uint32_t vcpu,
	       struct xen_domctl_getvcpuinfo *info);

/* Only for guard.c, which keeps the account of pauses. */
bool domain_unpause(const struct xen_handles *handles, uint32_t domid);

/* The state of an HVM guest's populate-on-demand memory. */
bool domain_pod_target(const struct xen_handles *handles, uint32_t domid,
		       struct xen_pod_target *target);
