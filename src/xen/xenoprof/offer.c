/* The checks that come before any xenoprof session. */
#include "offer.h"

#include <elf.h>
#include <string.h>

#include <xprof/arch/arch.h>
#include <xprof/arch/host.h>

#include "control.h"
#include "counters.h"
#include "cpus.h"
#include "domains.h"

#define ANY_CPU_HZ UINT64_C(3000000000)

/* Xen tells these only in XENOPROF_init, which wrecks a session that is under way. */
static const struct pmu {
	bool is_intel;
	uint8_t family, model; /* model 0: any */
	uint8_t counters;      /* 0: dom0 is not told, and there are at least two */
	const char *cpu_type;
} pmus[] = {
	{ false, 0x0f, 0, 4, "x86-64/hammer" },	   { false, 0x10, 0, 4, "x86-64/family10" },
	{ false, 0x11, 0, 4, "x86-64/family11h" }, { false, 0x12, 0, 4, "x86-64/family12h" },
	{ false, 0x14, 0, 4, "x86-64/family14h" }, { false, 0x15, 0, 6, "x86-64/family15h" },
	{ false, 0x16, 0, 4, "x86-64/family16h" }, { true, 6, 15, 2, "i386/core_2" },
	{ true, 6, 0, 0, "i386/arch_perfmon" },	   { true, 0x13, 0, 0, "i386/arch_perfmon" },
};

bool xenoprof_describe_cpu(bool is_intel, bool is_amd, uint32_t signature,
			   struct xenoprof_offer *offer)
{
	uint32_t family = signature >> 8 & 0xf;
	uint32_t model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);

	if (family == 0xf)
		family += signature >> 20 & 0xff;
	for (const struct pmu *pmu = pmus; pmu < pmus + ARRAY_LEN(pmus); pmu++) {
		if (!(pmu->is_intel ? is_intel : is_amd) || pmu->family != family ||
		    (pmu->model && pmu->model != model))
			continue;
		*offer = (struct xenoprof_offer){ pmu->cpu_type, pmu->counters };
		return true;
	}
	return false;
}

static bool is_word(const char *word, size_t length, const char *other)
{
	return length == strlen(other) && memcmp(word, other, length) == 0;
}

/* The last option counts. In some releases a timeout also turns the watchdog on. */
bool boots_with_watchdog(const char *command_line)
{
	static const char *const off[] = { "no-watchdog",	"watchdog=0",
					   "watchdog=no",	"watchdog=off",
					   "watchdog=false",	"watchdog=disable",
					   "watchdog_timeout=0" };
	bool is_on = false;

	for (const char *word = command_line; *(word += strspn(word, " "));) {
		size_t length = strcspn(word, " "), key = strcspn(word, " =");

		is_on |= is_word(word, key, "watchdog") || is_word(word, key, "watchdog_timeout");
		for (size_t i = 0; i < ARRAY_LEN(off); i++)
			is_on &= !is_word(word, length, off[i]);
		word += length;
	}
	return is_on;
}

/*
 * On Intel a session turns the watchdog off until the host reboots. On AMD the watchdog's own NMI
 * can land in the session's release, which panics Xen.
 */
static struct error *check_watchdog(const struct xen_handles *handles)
{
	char options[sizeof(xen_commandline_t) + 1] = "";

	if (!xen_command(handles, __HYPERVISOR_xen_version, XENVER_commandline, options,
			 sizeof(xen_commandline_t)) ||
	    strcmp(options, "<denied>") == 0)
		return error_new("xenoprof is not safe beside Xen's NMI watchdog, and Xen does not "
				 "say whether that is on");
	if (boots_with_watchdog(options))
		return error_new("xenoprof is not safe while Xen's NMI watchdog is on (the boot "
				 "option watchdog)");
	return NULL;
}

/* A CPU that comes online during a session crashes Xen when the session stops. */
static struct error *check_cpus(const struct xen_handles *handles)
{
	struct physical_cpus cpus;

	TRY(physical_cpus_read(handles->call, &cpus));
	if (cpus.offline)
		return error_new("xenoprof is not safe while a CPU is offline (CPU %u is, as with "
				 "smt=off or maxcpus)",
				 cpus.first_offline);
	return NULL;
}

struct error *xenoprof_check_host(const struct xen_handles *handles, struct xenoprof_offer *offer)
{
	const struct cpu_identity cpu = host_cpu_identity();
	struct domain_info dom0;

	if (host_arch->elf_machine == EM_AARCH64)
		return error_new("Xen has no xenoprof on Arm");
	if (xenoprof_state(handles) == XENOPROF_IS_ABSENT)
		return error_new("this Xen was built without xenoprof");
	if (domain_info(handles, 0, &dom0) != 1 || (dom0.flags & XEN_DOMINF_hvm_guest))
		return error_new("xenoprof needs a PV dom0");
	if (!xenoprof_describe_cpu(cpu.vendor == CPU_VENDOR_INTEL, cpu.vendor == CPU_VENDOR_AMD,
				   cpu.signature, offer))
		return error_new("xenoprof does not support this CPU");
	TRY(check_cpus(handles));
	return check_watchdog(handles);
}

struct error *xenoprof_check_idle_host(const struct xen_handles *handles,
				       struct xenoprof_offer *offer)
{
	TRY(xenoprof_check_host(handles, offer));
	if (xenoprof_state(handles) == XENOPROF_IS_IN_USE)
		return error_new("another xprof or another profiler has a xenoprof session, and "
				 "Xen serves one at a time");
	return NULL;
}

struct error *xen_ask_xenoprof(struct xenoprof_offer *offer)
{
	CLEANUP(xen_handles_deinit) struct xen_handles handles = { 0 };

	TRY(xen_handles_init(&handles));
	return xenoprof_check_idle_host(&handles, offer);
}

bool xenoprof_takes(const struct xenoprof_offer *offer, const struct event *event)
{
	uint8_t owners[XENOPROF_COUNTER_SLOTS];
	struct xenoprof_counter counter;
	AUTO_ERROR struct error *refusal =
		xenoprof_encode(offer->cpu_type, ANY_CPU_HZ, event, (struct rate){ 0 }, &counter)
			?: xenoprof_assign(offer->cpu_type, MAX(offer->counters, 1), event,
					   &counter, 1, owners);

	return !refusal;
}
