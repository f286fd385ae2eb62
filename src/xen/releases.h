/* What differs between Xen's releases, in the calls that xprof makes. */
#pragma once

#include <xprof/base/base.h>

/* As XENVER_version gives it. */
#define XEN_VERSION(major, minor) ((uint32_t)(major) << 16 | (minor))

struct xen_release {
	uint32_t version;
	uint32_t domctl, sysctl;    /* Xen answers only callers that give its interface's version */
	uint32_t domain_info_bytes; /* the stride of its list of domains, on x86 */
};

/* From the oldest to the newest. */
extern const struct xen_release xen_releases[];
extern const size_t xen_release_count;

bool xen_version_is_known(uint32_t version);

/*
 * The release that has these interfaces, or NULL. Between two releases Xen has the number of the
 * later, and for a while the interfaces of the earlier.
 */
const struct xen_release *xen_release_find(uint32_t version, uint32_t domctl, uint32_t sysctl);
