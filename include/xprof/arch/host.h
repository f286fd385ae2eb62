/* The CPU and the page size of the machine that xprof runs on. They say nothing of a recording. */
#pragma once

#include <xprof/base/base.h>

enum cpu_vendor {
	CPU_VENDOR_OTHER,
	CPU_VENDOR_INTEL,
	CPU_VENDOR_AMD,
	CPU_VENDOR_HYGON,
};

struct cpu_identity {
	enum cpu_vendor vendor;
	uint32_t signature; /* family, model and stepping, as the architecture packs them */
	char model[64];	    /* "" if the CPU does not say */
};

/* Under a hypervisor this traps, so keep it off hot paths. */
struct cpu_identity host_cpu_identity(void);

/* The unit of mmap and of perf's rings. */
static inline size_t host_page_bytes(void)
{
	return (size_t)getpagesize();
}
