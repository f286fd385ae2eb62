/* Describes the machine that xprof runs on. */
#pragma once

#include <sys/utsname.h>

#include <xprof/arch/host.h>
#include <xprof/stream/records.h>

/* def points into the structure, so it must not be copied. */
struct this_machine {
	struct machine_def def;
	struct utsname names;
	struct cpu_identity cpu;
	char xen_version[128];
};

/* The command line must outlive it. */
void this_machine_init(struct this_machine *machine, const char *command_line);
