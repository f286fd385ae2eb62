/* Fills in a recording's machine record from uname, the CPU and sysfs. */
#include <xprof/collector/machine.h>

#include <stdio.h>

#include <xprof/base/io.h>

static void read_xen_version(char *version, size_t size)
{
	char major[16], minor[16], extra[64];

	if (!read_line("/sys/hypervisor/version/major", major, sizeof(major)))
		return;
	read_line("/sys/hypervisor/version/minor", minor, sizeof(minor));
	read_line("/sys/hypervisor/version/extra", extra, sizeof(extra));
	snprintf(version, size, "%s.%s%s", major, minor, extra);
}

void this_machine_init(struct this_machine *machine, const char *command_line)
{
	*machine = (struct this_machine){ 0 };
	uname(&machine->names);
	machine->cpu = host_cpu_identity();
	read_xen_version(machine->xen_version, sizeof(machine->xen_version));
	machine->def = (struct machine_def){
		.host = machine->names.nodename,
		.kernel_release = machine->names.release,
		.architecture = machine->names.machine,
		.cpu_model = machine->cpu.model,
		.xen_version = machine->xen_version,
		.command = command_line,
		.xprof_version = XPROF_VERSION,
		.cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
		.start_time = clock_ns(CLOCK_REALTIME),
	};
}
