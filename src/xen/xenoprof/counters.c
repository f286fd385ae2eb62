/* Encodes events for xenoprof, and assigns them to counters. */
#include "counters.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <xprof/arch/host.h>

/* Xen takes any period, and a short one leaves the host no time between NMIs. */
#define FLOOR_FREQUENT 100000
#define FLOOR_RARE 5000
#define DEFAULT_RARE_PERIOD 50021
/* AMD's overflow test looks at bit 31, and Intel's counters take 32 signed bits. */
#define MAX_PERIOD INT32_MAX

/* The fields of an event select register, which perf's raw codes follow. */
#define EVENT_BITS UINT64_C(0xff)
#define UNIT_MASK_BITS UINT64_C(0xff00)
#define FILTER_BITS UINT64_C(0xff840000) /* edge, inv and cmask */
#define MODE_BITS UINT64_C(0x530000)	 /* user, kernel, interrupt and enable: Xen's to set */

static const struct generic_encoding {
	uint64_t config;
	bool frequent;		/* about once in a few cycles */
	unsigned int intel_bit; /* set in CPUID leaf 10's EBX if the CPU lacks it */
	uint16_t intel, amd;
} encodings[] = {
	{ PERF_COUNT_HW_CPU_CYCLES, true, 0, 0x003c, 0x0076 },
	{ PERF_COUNT_HW_INSTRUCTIONS, true, 1, 0x00c0, 0x00c0 },
	{ PERF_COUNT_HW_CACHE_REFERENCES, false, 3, 0x4f2e, 0x077d },
	{ PERF_COUNT_HW_CACHE_MISSES, false, 4, 0x412e, 0x077e },
	{ PERF_COUNT_HW_BRANCH_INSTRUCTIONS, true, 5, 0x00c4, 0x00c2 },
	{ PERF_COUNT_HW_BRANCH_MISSES, false, 6, 0x00c5, 0x00c3 },
};

static struct error *users_mistake(struct error *error)
{
	return error_with_code(ERROR_BAD_COUNTER_SETTING, error);
}

/* Xen hides the leaf from a domain without a vPMU; then the architectural events are assumed. */
static bool intel_lacks(unsigned int bit)
{
#ifdef __x86_64__
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid_count(10, 0, &eax, &ebx, &ecx, &edx) && (eax & 0xff) &&
	       (bit >= eax >> 24 || (ebx >> bit & 1));
#else
	(void)bit;
	return false;
#endif
}

static struct error *choose_period(bool frequent, const struct event *event, uint64_t cpu_hz,
				   struct rate general, uint64_t *period)
{
	struct rate rate = event_rate(event, general);
	const char *how = event->rate.count && !event->is_default ? "a count of" : "-c";
	uint64_t floor = frequent ? FLOOR_FREQUENT : FLOOR_RARE;
	uint64_t frequency = rate.frequency ? rate.frequency : DEFAULT_FREQUENCY;

	/* xenoprof cannot adapt its period, so a frequency is met only for cycles on a busy CPU. */
	if (rate.count)
		*period = rate.count;
	else if (frequent)
		*period = MIN(cpu_hz / frequency, MAX_PERIOD);
	else
		*period = DEFAULT_RARE_PERIOD;

	if (*period < floor)
		return users_mistake(error_new("an NMI every %" PRIu64 " %s would storm the host; "
					       "give %s %" PRIu64 " or more, or a lower rate",
					       *period, event->name, how, floor));
	if (*period > MAX_PERIOD)
		return users_mistake(error_new("xenoprof's counters cannot hold %s %" PRIu64
					       "; give at most %d",
					       how, *period, MAX_PERIOD));
	return NULL;
}

static struct error *find_generic_code(bool amd, const struct event *event, uint64_t *code)
{
	for (size_t i = 0; i < ARRAY_LEN(encodings); i++) {
		*code = amd ? encodings[i].amd : encodings[i].intel;
		if (event->type == PERF_TYPE_HARDWARE && event->config == encodings[i].config &&
		    (amd || !intel_lacks(encodings[i].intel_bit)))
			return NULL;
	}
	return error_new("xenoprof cannot count %s on this CPU; see xprof list xenoprof",
			 event->name);
}

/*
 * On AMD, Xen drops the filter bits and folds a code above 0xff into another event's. On Intel it
 * writes whatever it is given, and a reserved bit would fault in Xen.
 */
static const char *obstacle(bool amd, const struct event *event, uint64_t code)
{
	if (event->precision)
		return "it has no precise sampling";
	if (event->exclude_host || event->exclude_guest || event->exclude_idle)
		return "it takes no modifiers but u, k and h";
	if (event->config1 || event->config2)
		return "it cannot set the extra register that this event needs";
	if (amd && (code & ~(EVENT_BITS | UNIT_MASK_BITS)))
		return "on AMD it takes only an event code up to 0xff and a unit mask";
	if (code & ~(EVENT_BITS | UNIT_MASK_BITS | FILTER_BITS))
		return "it takes only an event code, a unit mask, edge, inv and cmask";
	if (!amd && !(code & EVENT_BITS))
		return "it cannot use the fixed counters";
	return NULL;
}

/* An event that is not known to be rare could come several times a cycle. */
static bool may_be_frequent(bool amd, uint64_t code)
{
	for (size_t i = 0; i < ARRAY_LEN(encodings); i++)
		if (code == (amd ? encodings[i].amd : encodings[i].intel))
			return encodings[i].frequent;
	return true;
}

struct error *xenoprof_encode(const char *cpu_type, uint64_t cpu_hz, const struct event *event,
			      struct rate rate, struct xenoprof_counter *counter)
{
	bool amd = strncmp(cpu_type, "x86-64/", strlen("x86-64/")) == 0;
	uint64_t code = event->config & ~MODE_BITS;

	if (!amd && (strncmp(cpu_type, "i386/", strlen("i386/")) != 0 || strstr(cpu_type, "/p4")))
		return error_new("xprof does not know the counters of this CPU (%s)", cpu_type);
	if (event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE) {
		struct error *error = find_generic_code(amd, event, &code);

		if (error)
			return users_mistake(error);
	}
	if (obstacle(amd, event, code))
		return users_mistake(
			error_new("xenoprof cannot count %s: %s; see xprof list xenoprof",
				  event->name, obstacle(amd, event, code)));

	/* The hardware's "kernel" is ring 0, and a 64-bit PV kernel runs in ring 3. */
	*counter = (struct xenoprof_counter){ .enabled = 1,
					      .event = (uint32_t)(code & ~UNIT_MASK_BITS),
					      .unit_mask = (uint32_t)((code & UNIT_MASK_BITS) >> 8),
					      .hypervisor = 1,
					      .kernel = 1,
					      .user = 1 };
	return choose_period(may_be_frequent(amd, code), event, cpu_hz, rate, &counter->count);
}

/* Each of family 15h's six counters is wired to only some units; in another, an event reads 0. */
static unsigned int family15h_slots(const struct xenoprof_counter *counter)
{
	const unsigned int low = 0x07, high = 0x38, third = 0x08;
	const uint64_t mask = counter->unit_mask;

	switch (counter->event) {
	case 0x00:
		return (mask & 0x0f) && (mask & 0xf0) ? third : high;
	case 0x04:
		return __builtin_popcountll(mask) > 1 ? third : high;
	case 0x03:
	case 0x0b:
	case 0x0d:
	case 0x2d:
		return third;
	case 0x2e:
		return third | 1;
	case 0x01 ... 0x02:
	case 0x05 ... 0x0a:
	case 0x0c:
	case 0x0e ... 0x1f:
		return high;
	case 0x8f:
		return 1;
	case 0x23:
	case 0x31:
	case 0x43:
	case 0x45 ... 0x46:
	case 0x54 ... 0x55:
	case 0x60 ... 0x8e:
	case 0x90 ... 0x9f:
	case 0xd0 ... 0xda:
		return low;
	case 0xe0 ... 0xff:
		return 0; /* the northbridge has its own counters */
	default:
		return low | high;
	}
}

/* Finds a slot for one event, moving others if it must. Each slot is tried once. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are slots */
static bool place(const unsigned int *allowed, uint8_t event, unsigned int *tried, uint8_t *owners)
{
	for (int may_move = 0; may_move < 2; may_move++) {
		for (unsigned int slot = 0; slot < XENOPROF_COUNTER_SLOTS; slot++) {
			if (!((allowed[event] & ~*tried) >> slot & 1) ||
			    (owners[slot] != NO_OWNER && !may_move))
				continue;
			*tried |= 1U << slot;
			if (owners[slot] == NO_OWNER ||
			    place(allowed, owners[slot], tried, owners)) {
				owners[slot] = event;
				return true;
			}
		}
	}
	return false;
}

struct error *xenoprof_assign(const char *cpu_type, size_t slots, const struct event *events,
			      const struct xenoprof_counter *counters, size_t count,
			      uint8_t owners[XENOPROF_COUNTER_SLOTS])
{
	unsigned int allowed[XENOPROF_COUNTER_SLOTS];

	slots = MIN(slots, XENOPROF_COUNTER_SLOTS);
	if (count > slots)
		return users_mistake(
			error_new("xenoprof has %zu counters on this CPU, and cannot "
				  "share them among %zu events; record fewer at a time",
				  slots, count));
	memset(owners, NO_OWNER, XENOPROF_COUNTER_SLOTS);
	for (size_t i = 0; i < count; i++) {
		unsigned int tried = 0;

		allowed[i] = (1U << slots) - 1;
		if (strcmp(cpu_type, "x86-64/family15h") == 0)
			allowed[i] &= family15h_slots(&counters[i]);
		if (!place(allowed, (uint8_t)i, &tried, owners))
			return users_mistake(error_new(
				"xenoprof has no counter%s that can count %s; %s",
				allowed[i] ? " left" : "", events[i].name,
				allowed[i] ? "record it apart" : "see xprof list xenoprof"));
	}
	return NULL;
}

bool xenoprof_addresses_are_stale(bool is_hvm)
{
	return is_hvm && host_cpu_identity().vendor != CPU_VENDOR_INTEL;
}
