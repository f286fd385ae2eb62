/* The table of Xen's releases. To add one, see "Adding a release of Xen" in CONTRIBUTING.md. */
#include "releases.h"

#include <xprof/xen/xen.h>

const struct xen_release xen_releases[] = {
	{ XEN_VERSION(4, 13), .domctl = 0x12, .sysctl = 0x12, .domain_info_bytes = 104 },
	{ XEN_VERSION(4, 14), .domctl = 0x12, .sysctl = 0x13, .domain_info_bytes = 104 },
	{ XEN_VERSION(4, 15), .domctl = 0x13, .sysctl = 0x13, .domain_info_bytes = 104 },
	{ XEN_VERSION(4, 16), .domctl = 0x14, .sysctl = 0x14, .domain_info_bytes = 112 },
	{ XEN_VERSION(4, 17), .domctl = 0x15, .sysctl = 0x15, .domain_info_bytes = 112 },
	{ XEN_VERSION(4, 18), .domctl = 0x16, .sysctl = 0x15, .domain_info_bytes = 112 },
	{ XEN_VERSION(4, 19), .domctl = 0x17, .sysctl = 0x15, .domain_info_bytes = 112 },
	{ XEN_VERSION(4, 20), .domctl = 0x17, .sysctl = 0x15, .domain_info_bytes = 112 },
	{ XEN_VERSION(4, 21), .domctl = 0x17, .sysctl = 0x16, .domain_info_bytes = 112 },
	{ XEN_VERSION(4, 22), .domctl = 0x18, .sysctl = 0x16, .domain_info_bytes = 112 },
};

const size_t xen_release_count = ARRAY_LEN(xen_releases);

const char *xen_known_releases(void)
{
	return "4.13 to 4.22";
}

bool xen_version_is_known(uint32_t version)
{
	return version >= xen_releases[0].version &&
	       version <= xen_releases[xen_release_count - 1].version;
}

const struct xen_release *xen_release_find(uint32_t version, uint32_t domctl, uint32_t sysctl)
{
	if (!xen_version_is_known(version))
		return NULL;
	for (size_t i = xen_release_count; i-- > 0;) {
		const struct xen_release *release = &xen_releases[i];

		if (release->version <= version && release->domctl == domctl &&
		    release->sysctl == sysctl)
			return release;
	}
	return NULL;
}
