/* What the cores' PMUs are called in sysfs, and the codes that their events share. */
#include "names.h"

#include <elf.h>
#include <fnmatch.h>
#include <linux/perf_event.h>
#include <string.h>
#include <strings.h>

#include <xprof/arch/arch.h>
#include <xprof/arch/host.h>
#include <xprof/base/io.h>

#define PMU_TYPE_SHIFT 32 /* where a generic event's config says which PMU is meant */
#define ARM_CYCLES 0x11
#define ARM_COMMON_CODES 0x40 /* those below mean the same on every core */

#define CACHE(cache, result) \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const char *const kind_patterns[] = { "cpu_core", "cpu_atom", "cpu_lowpower", "armv[89]_*",
					     "apple_*_pmu" };

/* Linux's generic events by Arm's names. Of two, the first that a PMU has is taken. */
static const struct {
	uint32_t type;
	uint64_t config;
	const char *name;
} arm_events[] = {
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "cpu_cycles" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "cycles" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "inst_retired" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "instructions" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, "l1d_cache" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, "l1d_cache_refill" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "br_retired" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "pc_write_retired" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, "br_mis_pred" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, "bus_cycles" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, "stall_frontend" },
	{ PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND, "stall_backend" },
	{ CACHE(L1D, ACCESS), "l1d_cache" },
	{ CACHE(L1D, MISS), "l1d_cache_refill" },
	{ CACHE(L1I, ACCESS), "l1i_cache" },
	{ CACHE(L1I, MISS), "l1i_cache_refill" },
	{ CACHE(DTLB, ACCESS), "l1d_tlb" },
	{ CACHE(DTLB, MISS), "l1d_tlb_refill" },
	{ CACHE(ITLB, ACCESS), "l1i_tlb" },
	{ CACHE(ITLB, MISS), "l1i_tlb_refill" },
	{ CACHE(LL, ACCESS), "ll_cache_rd" },
	{ CACHE(LL, MISS), "ll_cache_miss_rd" },
	{ CACHE(BPU, ACCESS), "br_pred" },
	{ CACHE(BPU, MISS), "br_mis_pred" },
};

bool pmu_is_core(const char *pmu)
{
	for (size_t i = 0; *pmu && i < ARRAY_LEN(kind_patterns); i++)
		if (fnmatch(kind_patterns[i], pmu, 0) == 0)
			return true;
	return strcmp(pmu, "cpu") == 0;
}

struct error *core_kinds_list(string_vec *pmus)
{
	for (size_t i = 0; i < ARRAY_LEN(kind_patterns); i++) {
		CLEANUP(string_vec_deinit) string_vec paths = { 0 };

		TRY(sysfs_glob(sysfs_path(PMUS "/%s", kind_patterns[i]).text, &paths));
		vec_each(path, &paths)
			TRY(string_vec_add(pmus, basename(*path)));
	}
	return NULL;
}

bool machine_has_pmu(void)
{
	CLEANUP(string_vec_deinit) string_vec kinds = { 0 };

	error_destroy(core_kinds_list(&kinds));
	return kinds.len || access(sysfs_path(PMUS "/cpu").text, F_OK) == 0;
}

bool core_kind_is_intels(const char *pmu)
{
	return strncmp(pmu, "cpu_", strlen("cpu_")) == 0;
}

bool core_code_is_common(const char *pmu, const struct event *event)
{
	return strncmp(pmu, "arm", strlen("arm")) == 0 && event->config < ARM_COMMON_CODES;
}

/* Before Linux 6.6, Arm's PMUs cannot be named in a generic event's config. */
struct error *core_ask_for_generic(const char *pmu, uint32_t pmu_type, struct event_part *part)
{
	for (size_t i = 0; !core_kind_is_intels(pmu) && i < ARRAY_LEN(arm_events); i++) {
		char code[64];

		if (arm_events[i].type != part->type || arm_events[i].config != part->config ||
		    !read_line(sysfs_path(PMUS "/%s/events/%s", pmu, arm_events[i].name).text, code,
			       sizeof(code)))
			continue;

		struct event own;

		TRY(pmu_parse(pmu, code, &own));
		part->type = own.type;
		part->config = own.config;
		return NULL;
	}
	part->config |= (uint64_t)pmu_type << PMU_TYPE_SHIFT;
	return NULL;
}

const char *core_term_format(const char *term)
{
	static const char *const formats[][2] = {
		{ "event", "config:0-7,32-35" }, { "umask", "config:8-15" },
		{ "edge", "config:18" },	 { "inv", "config:23" },
		{ "cmask", "config:24-31" },
	};

	if (host_arch->elf_machine == EM_AARCH64)
		return strcmp(term, "event") == 0 ? "config:0-15" : NULL;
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
	if (strncasecmp(model, "arm", strlen("arm")) == 0)
		return ARM_CYCLES;
	return is_amd_model(model) ? 0x76 : 0x3c;
}

/* All names are those of the model that libpfm4 is told to use, if it is. */
bool core_is_intel(void)
{
	const char *model = getenv("LIBPFM_FORCE_PMU");

	return model ? !is_amd_model(model) : host_cpu_identity().vendor == CPU_VENDOR_INTEL;
}
