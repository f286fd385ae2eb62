#include "counters.h"

#include <cpuid.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

/* Xen takes any period, and a short one leaves the host no time between NMIs. */
#define FLOOR_FREQUENT 100000
#define FLOOR_RARE 5000
#define DEFAULT_RARE_PERIOD 50021
/* AMD's overflow test looks at bit 31, and Intel's counters take 32 signed bits. */
#define MAX_PERIOD INT32_MAX

struct encoding {
	uint8_t event, unit_mask;
};

static const struct generic_encoding {
	uint64_t config;
	bool frequent;		/* about once in a few cycles */
	unsigned int intel_bit; /* set in CPUID leaf 10's EBX if the CPU lacks it */
	struct encoding intel, amd;
} encodings[] = {
	{ PERF_COUNT_HW_CPU_CYCLES, true, 0, { 0x3c, 0x00 }, { 0x76, 0x00 } },
	{ PERF_COUNT_HW_INSTRUCTIONS, true, 1, { 0xc0, 0x00 }, { 0xc0, 0x00 } },
	{ PERF_COUNT_HW_CACHE_REFERENCES, false, 3, { 0x2e, 0x4f }, { 0x7d, 0x07 } },
	{ PERF_COUNT_HW_CACHE_MISSES, false, 4, { 0x2e, 0x41 }, { 0x7e, 0x07 } },
	{ PERF_COUNT_HW_BRANCH_INSTRUCTIONS, true, 5, { 0xc4, 0x00 }, { 0xc2, 0x00 } },
	{ PERF_COUNT_HW_BRANCH_MISSES, false, 6, { 0xc5, 0x00 }, { 0xc3, 0x00 } },
};

static struct error *users_mistake(struct error *error)
{
	if (error != error_no_memory())
		error->errnum = BAD_COUNTER_SETTING;
	return error;
}

/* Xen hides the leaf from a domain without a vPMU; then the architectural events are assumed. */
static bool intel_lacks(unsigned int bit)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(10, 0, &eax, &ebx, &ecx, &edx) && (eax & 0xff) &&
	       (bit >= eax >> 24 || (ebx >> bit & 1));
}

static struct error *choose_period(const struct generic_encoding *known, const char *name,
				   uint64_t cpu_hz, struct rate rate, uint64_t *period)
{
	uint64_t floor = known->frequent ? FLOOR_FREQUENT : FLOOR_RARE;
	uint64_t frequency = rate.frequency ? rate.frequency : DEFAULT_FREQUENCY;

	/* xenoprof cannot adapt its period, so a frequency is met only for cycles on a busy CPU. */
	if (rate.count)
		*period = rate.count;
	else if (known->frequent)
		*period = MIN(cpu_hz / frequency, MAX_PERIOD);
	else
		*period = DEFAULT_RARE_PERIOD;

	if (*period < floor)
		return users_mistake(error_new("an NMI every %" PRIu64 " %s would storm the host; "
					       "give -c %" PRIu64 " or more, or a lower rate",
					       *period, name, floor));
	if (*period > MAX_PERIOD)
		return users_mistake(error_new("xenoprof's counters cannot hold -c %" PRIu64
					       "; give at most %d",
					       *period, MAX_PERIOD));
	return NULL;
}

struct error *xenoprof_encode(const char *cpu_type, uint64_t cpu_hz, const struct event *event,
			      struct rate rate, struct xenoprof_counter *counter)
{
	bool amd = strncmp(cpu_type, "x86-64/", strlen("x86-64/")) == 0;

	if (!amd && (strncmp(cpu_type, "i386/", strlen("i386/")) != 0 || strstr(cpu_type, "/p4")))
		return error_new("xprof does not know the counters of this CPU (%s)", cpu_type);

	for (size_t i = 0; i < ARRAY_LEN(encodings); i++) {
		const struct generic_encoding *known = &encodings[i];
		struct encoding encoding = amd ? known->amd : known->intel;

		if (event->type != PERF_TYPE_HARDWARE || event->config != known->config ||
		    (!amd && intel_lacks(known->intel_bit)))
			continue;

		/* The hardware's "kernel" is ring 0, and a 64-bit PV kernel runs in ring 3. */
		*counter = (struct xenoprof_counter){ .enabled = 1,
						      .event = encoding.event,
						      .unit_mask = encoding.unit_mask,
						      .hypervisor = 1,
						      .kernel = 1,
						      .user = 1 };
		return choose_period(known, event->name, cpu_hz, rate, &counter->count);
	}
	return users_mistake(error_new("xenoprof cannot count %s on this CPU; it takes cycles, "
				       "instructions, cache-references, cache-misses, branches and "
				       "branch-misses",
				       event->name));
}

bool xenoprof_addresses_are_stale(bool is_hvm)
{
	return is_hvm && !__builtin_cpu_is("intel");
}
