/* The control calls that concern one domain, or list them. */
#include "domains.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "control.h"

#define UUID_KEPT_BYTES 10 /* by xapi, during a migration */
/* As many as fit in a page, in every release. */
#define DOMAINS_PER_CALL 32

struct uuid_text uuid_format(const xen_domain_handle_t uuid)
{
	struct uuid_text formatted;
	char *at = formatted.text;

	for (size_t i = 0; i < sizeof(xen_domain_handle_t); i++)
		at += sprintf(at, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
			      uuid[i]);
	return formatted;
}

/* xapi gives a domain such a UUID as it begins to destroy it, which can take seconds. */
static bool is_discarded(const xen_domain_handle_t uuid)
{
	return memcmp(uuid, "\xde\xad\xbe\xef\xde\xad\xbe\xef\xde\xad\xbe\xef\0\0", 14) == 0;
}

bool uuid_is_migrating(const xen_domain_handle_t uuid)
{
	return memcmp(uuid + UUID_KEPT_BYTES, "\0\0\0\0\0", 5) == 0 && uuid[15] <= 1;
}

static bool has_uuid(const struct domain_info *info, const xen_domain_handle_t uuid)
{
	const bool migrates = uuid_is_migrating(uuid) || uuid_is_migrating(info->handle);

	return is_discarded(info->handle) ||
	       memcmp(info->handle, uuid, migrates ? UUID_KEPT_BYTES : sizeof(info->handle)) == 0;
}

struct domain_info domain_info_at(const struct xen_handles *handles, const void *list, size_t index)
{
	const uint8_t *entry = (const uint8_t *)list + index * handles->release.domain_info_bytes;
	struct xen_domctl_getdomaininfo from;

	memcpy(&from, entry, offsetof(__typeof__(from), cpupool) + sizeof(from.cpupool));

	struct domain_info info = { .domain = from.domain,
				    .flags = from.flags,
				    .cpu_time = from.cpu_time,
				    .paged_pages = from.paged_pages,
				    .nr_online_vcpus = from.nr_online_vcpus,
				    .max_vcpu_id = from.max_vcpu_id,
				    .cpupool = from.cpupool };

	memcpy(info.handle, from.handle, sizeof(info.handle));
	/* In every release, the last 8 bytes are the architecture's. */
	memcpy(&info.emulation_flags, entry + handles->release.domain_info_bytes - 8,
	       sizeof(info.emulation_flags));
	if (is_discarded(info.handle))
		info.flags |= XEN_DOMINF_dying;
	return info;
}

/* The number of domains found, from that id on; or -1, with errno. */
static int list_from(const struct xen_handles *handles, uint32_t first, uint32_t most,
		     struct domain_info *out)
{
	AUTO_CALL_PAGE page = call_page_take(handles);
	struct xen_sysctl call = { .cmd = XEN_SYSCTL_getdomaininfolist,
				   .u.getdomaininfolist = { .first_domain = (domid_t)first,
							    .max_domains = most,
							    .buffer.p = page.bytes } };

	if (!page.bytes || !xen_sysctl(handles, &call))
		return -1;

	uint32_t count = MIN(call.u.getdomaininfolist.num_domains, most);

	for (uint32_t i = 0; i < count; i++)
		out[i] = domain_info_at(handles, page.bytes, i);
	return (int)count;
}

int domain_info(const struct xen_handles *handles, uint32_t domid, struct domain_info *info)
{
	int count = list_from(handles, domid, 1, info);

	/* For an id that is not in use, Xen describes the next one that is. */
	return count < 0 ? -1 : count == 1 && info->domain == domid;
}

bool domain_key_describes(const struct domain_key *domain, const struct domain_info *info)
{
	return info->domain == domain->domid && !(info->flags & XEN_DOMINF_dying) &&
	       has_uuid(info, domain->uuid);
}

bool domain_key_info(const struct xen_handles *handles, const struct domain_key *domain,
		     struct domain_info *info)
{
	return domain_info(handles, domain->domid, info) == 1 && domain_key_describes(domain, info);
}

struct error *domains_list(const struct xen_handles *handles, uint32_t first, domain_info_vec *list)
{
	const unsigned int batch = DOMAINS_PER_CALL;

	for (list->len = 0;; first = list->data[list->len - 1].domain + 1U) {
		TRY_ALLOC(vec_reserve(list, list->len + batch));

		int found = list_from(handles, first, batch, list->data + list->len);

		if (found < 0)
			return error_system(errno, "cannot list Xen's domains");
		list->len += (size_t)found;
		if ((unsigned int)found < batch)
			return NULL;
	}
}

/*
 * A guest may come back with both its id and its UUID, but then its clock starts again. Xen reads
 * the clocks without a lock, so they may also step back a little.
 */
bool domain_key_matches(const struct domain_key *domain, uint64_t cpu_time,
			const struct domain_info *info)
{
	return domain->domid == info->domain && info->cpu_time >= cpu_time / 2 &&
	       has_uuid(info, domain->uuid);
}

bool vcpu_info(const struct xen_handles *handles, uint32_t domid, uint32_t vcpu,
	       struct xen_domctl_getvcpuinfo *info)
{
	struct xen_domctl call = { .cmd = XEN_DOMCTL_getvcpuinfo,
				   .domain = (domid_t)domid,
				   .u.getvcpuinfo.vcpu = vcpu };

	if (!xen_domctl(handles, &call))
		return false;
	*info = call.u.getvcpuinfo;
	return true;
}

bool domain_unpause(const struct xen_handles *handles, uint32_t domid)
{
	return xen_domctl(handles, &(struct xen_domctl){ .cmd = XEN_DOMCTL_unpausedomain,
							 .domain = (domid_t)domid });
}

bool domain_pod_target(const struct xen_handles *handles, uint32_t domid,
		       struct xen_pod_target *target)
{
	*target = (struct xen_pod_target){ .domid = (domid_t)domid };
	return xen_command(handles, __HYPERVISOR_memory_op, XENMEM_get_pod_target, target,
			   sizeof(*target));
}
