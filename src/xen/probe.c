/* Xen refuses a control call of the wrong version before it does anything, so each can be tried. */
#include "probe.h"

#include <errno.h>
#include <string.h>

#include <xprof/xen/xen.h>

#include "control.h"

#define UNWRITTEN 0xa5
#ifdef __aarch64__
#define MORE_DOMAIN_INFO_BYTES 8
#else
#define MORE_DOMAIN_INFO_BYTES 0
#endif
#define ADVICE "guests cannot be profiled with this xprof, but dom0 can"

static bool ask_domctl(struct xen_handles *handles)
{
	return xen_domctl(handles, &(struct xen_domctl){ .cmd = XEN_DOMCTL_getvcpuinfo });
}

static bool ask_sysctl(struct xen_handles *handles)
{
	struct xen_sysctl call = { .cmd = XEN_SYSCTL_physinfo };

	if (!xen_sysctl(handles, &call))
		return false;
	handles->cpu_ids = call.u.physinfo.max_cpu_id + 1;
	handles->cpus_online = call.u.physinfo.nr_cpus;
	handles->cpu_khz = call.u.physinfo.cpu_khz;
	return true;
}

/* Leaves the one that Xen takes in handles->release. If it takes none, errno is EACCES. */
static bool find_version(struct xen_handles *handles, bool (*ask)(struct xen_handles *handles),
			 uint32_t *version, uint32_t oldest, uint32_t newest)
{
	for (*version = newest; *version >= oldest; --*version) {
		if (ask(handles))
			return true;
		if (errno != EACCES)
			break;
	}
	return false;
}

/* A vendor may have changed the structure and not the version. Xen writes the whole of it. */
static bool measure_domain_info(const struct xen_handles *handles, uint32_t *size)
{
	AUTO_CALL_PAGE page = call_page_take(handles);
	const uint8_t *bytes = page.bytes;
	struct xen_sysctl call = { .cmd = XEN_SYSCTL_getdomaininfolist,
				   .u.getdomaininfolist = { .max_domains = 1,
							    .buffer.p = page.bytes } };

	if (!bytes)
		return false;
	memset(page.bytes, UNWRITTEN, XEN_PAGE_BYTES);
	if (!xen_sysctl(handles, &call))
		return false;
	for (*size = XEN_PAGE_BYTES; *size && bytes[*size - 1] == UNWRITTEN;)
		--*size;
	*size = (*size + 7) & ~7U;
	return true;
}

static struct error *refused(int errnum)
{
	return error_advise(error_system(errnum, "Xen refuses to list domains"),
			    "run xprof in dom0");
}

static struct error *unknown_interface(uint32_t version)
{
	return error_new(
		"this Xen %u.%u does not have the control interface of that release, or of "
		"another that xprof knows (%s); " ADVICE,
		version >> 16, version & 0xffff, xen_known_releases());
}

struct error *xen_probe(struct xen_handles *handles)
{
	const struct xen_release *oldest = xen_releases, *newest = oldest + xen_release_count - 1;
	struct xen_release *found = &handles->release;
	int version = xencall2(handles->call, __HYPERVISOR_xen_version, XENVER_version, 0);

	if (version < 0)
		return refused(errno);
	found->version = (uint32_t)version;
	if (!xen_version_is_known(found->version))
		return error_new("this is Xen %d.%d, and xprof knows only %s; " ADVICE,
				 version >> 16, version & 0xffff, xen_known_releases());
	if (!find_version(handles, ask_sysctl, &found->sysctl, oldest->sysctl, newest->sysctl) ||
	    !find_version(handles, ask_domctl, &found->domctl, oldest->domctl, newest->domctl) ||
	    !measure_domain_info(handles, &found->domain_info_bytes))
		return errno == EACCES ? unknown_interface(found->version) : refused(errno);

	const struct xen_release *known =
		xen_release_find(found->version, found->domctl, found->sysctl);

	if (!known || known->domain_info_bytes + MORE_DOMAIN_INFO_BYTES != found->domain_info_bytes)
		return unknown_interface(found->version);
	handles->has_multicall = xencall2(handles->call, __HYPERVISOR_multicall, 0, 0) == 0;
	return NULL;
}
