#include <xprof/collector/machine.h>

#include <cpuid.h>
#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

#define BRAND_LEAF 0x80000002

static void read_cpu_model(char *model)
{
	uint32_t words[12] = { 0 };

	for (unsigned int i = 0; i < 3; i++)
		__get_cpuid(BRAND_LEAF + i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2],
			    &words[4 * i + 3]);
	memcpy(model, words, sizeof(words));
}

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
	read_cpu_model(machine->cpu_model);
	read_xen_version(machine->xen_version, sizeof(machine->xen_version));
	machine->def = (struct machine_def){
		.host = machine->names.nodename,
		.kernel_release = machine->names.release,
		.architecture = machine->names.machine,
		.cpu_model = machine->cpu_model + strspn(machine->cpu_model, " "),
		.xen_version = machine->xen_version,
		.command = command_line,
		.xprof_version = XPROF_VERSION,
		.cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
		.start_time = clock_ns(CLOCK_REALTIME),
	};
}
