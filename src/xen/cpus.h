/* The host's physical CPUs, as Xen has them. */
#pragma once

#include <xencall.h>

#include <xprof/base/error.h>

struct physical_cpus {
	uint32_t online;
	uint32_t offline; /* present, and so may come online at any time */
	uint32_t first_offline;
};

MUST_CHECK struct error *physical_cpus_read(xencall_handle *call, struct physical_cpus *cpus);
