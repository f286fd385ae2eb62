/* The host's physical CPUs, as Xen has them. */
#pragma once

#include <xencall.h>

#include <xprof/base/error.h>

struct xen_handles;

struct physical_cpus {
	uint32_t online;
	uint32_t offline; /* present, and so may come online at any time */
	uint32_t first_offline;
};

MUST_CHECK struct error *physical_cpus_read(xencall_handle *call, struct physical_cpus *cpus);

/* With vwfi=native, as real-time systems on Arm have it, a vCPU keeps its CPU while it idles. */
bool xen_leaves_idle_vcpus_running(const struct xen_handles *handles);
