/* Asks Xen which physical CPUs are online, and how it shares them. */
#include "cpus.h"

#include <errno.h>
#include <string.h>

#include <xprof/xen/xen.h>

#include "control.h"

#include <xen/platform.h>
#include <xen/version.h>

/* physinfo counts only the CPUs that are online, and its highest id includes empty sockets. */
struct error *physical_cpus_read(xencall_handle *call, struct physical_cpus *cpus)
{
	struct xen_platform_op *op = xencall_alloc_buffer(call, sizeof(*op));
	struct error *error = NULL;

	*cpus = (struct physical_cpus){ 0 };
	TRY_ALLOC(op);
	for (uint32_t cpu = 0, last = 0; cpu <= last; cpu++) {
		*op = (struct xen_platform_op){ .cmd = XENPF_get_cpuinfo,
						.interface_version = XENPF_INTERFACE_VERSION,
						.u.pcpu_info.xen_cpuid = cpu };
		if (xencall1(call, __HYPERVISOR_platform_op, (uintptr_t)op) < 0) {
			error = error_system(errno, "Xen does not say which CPUs are online");
			break;
		}
		last = op->u.pcpu_info.max_present;
		if (op->u.pcpu_info.flags & XEN_PCPU_FLAGS_ONLINE)
			cpus->online++;
		else if (!(op->u.pcpu_info.flags & XEN_PCPU_FLAGS_INVALID) && !cpus->offline++)
			cpus->first_offline = cpu;
	}
	xencall_free_buffer(call, op);
	return error;
}

uint32_t xen_count_cpus(void)
{
	xencall_handle *call = xen_is_dom0() ? xencall_open(&xen_silence, 0) : NULL;
	struct physical_cpus cpus;

	if (!call)
		return 0;

	AUTO_ERROR struct error *error = physical_cpus_read(call, &cpus);

	xencall_close(call);
	if (!error)
		return cpus.online;

	/* Xen on Arm lacks that call, which is the same in releases that xprof does not know. */
	CLEANUP(xen_handles_deinit) struct xen_handles handles;

	error_destroy(xen_handles_init(&handles));
	return handles.cpus_online;
}

/* The last option counts. */
bool xen_leaves_idle_vcpus_running(const struct xen_handles *handles)
{
	char options[sizeof(xen_commandline_t) + 1] = "", *rest = options;
	bool is_native = false;

	if (!xen_command(handles, __HYPERVISOR_xen_version, XENVER_commandline, options,
			 sizeof(xen_commandline_t)))
		return false;
	for (const char *word; (word = strsep(&rest, " "));)
		if (strncmp(word, "vwfi=", strlen("vwfi=")) == 0)
			is_native = strcmp(word, "vwfi=native") == 0;
	return is_native;
}
