/* Open handles on Xen. Whoever holds them has full control of the host. */
#pragma once

#include <xencall.h>
#include <xenctrl.h> /* for its types; control.h makes its calls */
#include <xenforeignmemory.h>

#include <xprof/arch/paging.h>
#include <xprof/base/error.h>
#include <xprof/base/vec.h>
#include <xprof/stream/records.h>

#include "releases.h"

/* Give this to Xen's libraries, which print their failures otherwise. */
extern xentoollog_logger xen_silence;

/* A vCPU's count steps back by as much as the clocks of two physical CPUs differ. */
#define MAX_CLOCK_SKEW NS_PER_MS

struct xen_handles {
	xencall_handle *call;
	xenforeignmemory_handle *memory;
	struct xen_release release; /* of the Xen that runs */
	bool has_multicall;	    /* older releases have none for a PVH dom0 */
	uint32_t cpu_ids;	    /* every physical CPU's id is below this */
	uint32_t cpus_online;
	uint32_t cpu_khz;
};

/* The error says whether this is no dom0, privilege is lacking, or the release is unknown. */
MUST_CHECK struct error *xen_handles_init(struct xen_handles *handles);
void xen_handles_deinit(struct xen_handles *handles);

void hypervisor_build_id(const struct xen_handles *handles, struct build_id *id);
