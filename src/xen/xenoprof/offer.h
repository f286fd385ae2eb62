/* Whether xenoprof is here and safe to use, and what it could count. Nothing here changes Xen. */
#pragma once

#include <xprof/xen/xen.h>

#include "handles.h"

/* The error names the obstacle. Whether a session exists is not looked at. */
MUST_CHECK struct error *xenoprof_check_host(const struct xen_handles *handles,
					     struct xenoprof_offer *offer);

/* The same, and that no profiler has a session. */
MUST_CHECK struct error *xenoprof_check_idle_host(const struct xen_handles *handles,
						  struct xenoprof_offer *offer);

/* Whether a Xen that was booted with these options may have its NMI watchdog on. */
bool boots_with_watchdog(const char *command_line);

/* Xen's name for this CPU's PMU, from the first word of CPUID leaf 1. False if it has none. */
bool xenoprof_describe_cpu(bool is_intel, bool is_amd, uint32_t signature,
			   struct xenoprof_offer *offer);
