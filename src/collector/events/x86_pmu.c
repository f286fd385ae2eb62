/* What x86's core PMUs are called in sysfs, and the codes that their events share. */
#include "names.h"

#include <string.h>
#include <strings.h>

#include <xprof/arch/host.h>

const char *const core_kinds[MAX_EVENT_PARTS] = { "cpu_core", "cpu_atom", "cpu_lowpower" };

bool pmu_is_core(const char *pmu)
{
	for (size_t i = 0; i < ARRAY_LEN(core_kinds); i++)
		if (strcmp(pmu, core_kinds[i]) == 0)
			return true;
	return strcmp(pmu, "cpu") == 0;
}

bool machine_has_pmu(void)
{
	return access(sysfs_path(PMUS "/cpu").text, F_OK) == 0 ||
	       access(sysfs_path(PMUS "/cpu_core").text, F_OK) == 0 ||
	       access(sysfs_path(PMUS "/cpu_atom").text, F_OK) == 0;
}

const char *core_term_format(const char *term)
{
	static const char *const formats[][2] = {
		{ "event", "config:0-7,32-35" }, { "umask", "config:8-15" },
		{ "edge", "config:18" },	 { "inv", "config:23" },
		{ "cmask", "config:24-31" },
	};

	for (size_t i = 0; i < ARRAY_LEN(formats); i++)
		if (strcmp(term, formats[i][0]) == 0)
			return formats[i][1];
	return NULL;
}

uint64_t core_unit_mask(uint64_t config)
{
	return config >> 8 & 0xff;
}

static bool is_amd_model(const char *model)
{
	return strncasecmp(model, "amd", 3) == 0;
}

/* Each vendor's code means another thing, or nothing, to the other. */
uint64_t core_cycles_code(const char *model)
{
	return is_amd_model(model) ? 0x76 : 0x3c;
}

/* All names are those of the model that libpfm4 is told to use, if it is. */
bool core_is_intel(void)
{
	const char *model = getenv("LIBPFM_FORCE_PMU");

	return model ? !is_amd_model(model) : host_cpu_identity().vendor == CPU_VENDOR_INTEL;
}
