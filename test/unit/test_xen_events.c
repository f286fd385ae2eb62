/* What Xen would write to a counter's register, against what libpfm4 says belongs there. */
#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include <xprof/collector/events.h>

#include "testing.h"
#include "xen/xenoprof/counters.h"

#define CPU_HZ UINT64_C(3000000000)
#define MODE_BITS UINT64_C(0x530000)
#define AMD "x86-64/family10"
#define INTEL "i386/arch_perfmon"
#define FAMILY_15H "x86-64/family15h"

struct comparison {
	const char *cpu_type;
	typeof(pfm_get_os_event_encoding) *encode;
	size_t agreed, differed;
};

/* As Xen 4.17's op_model_athlon.c and op_model_ppro.c treat the fields. */
static uint64_t as_xen_programs(const char *cpu_type, const struct xenoprof_counter *counter)
{
	if (strcmp(cpu_type, INTEL) == 0)
		return counter->unit_mask << 8 | counter->event;
	return (counter->unit_mask & 0xff) << 8 | (counter->event >> 8 & 0xf) |
	       (counter->event & 0xff);
}

static struct error *compare(void *context, const struct event *event,
			     const char *description UNUSED)
{
	struct comparison *comparison = context;
	uint64_t codes[4];
	pfm_pmu_encode_arg_t theirs = { .codes = codes, .count = ARRAY_LEN(codes) };
	struct xenoprof_counter ours;
	AUTO_ERROR struct error *refusal =
		xenoprof_encode(comparison->cpu_type, CPU_HZ, event, (struct rate){ 0 }, &ours);

	if (refusal)
		return NULL;
	if (comparison->encode(event->name, PFM_PLM3, PFM_OS_NONE, &theirs) == PFM_SUCCESS &&
	    (codes[0] & ~MODE_BITS) == as_xen_programs(comparison->cpu_type, &ours) &&
	    (theirs.count == 1 || !codes[1])) {
		comparison->agreed++;
	} else {
		comparison->differed++;
		fprintf(stderr, "%s differs\n", event->name);
	}
	return NULL;
}

/* libpfm4 takes its model once, so each has a process. */
static void assert_agreement(const char *model, const char *cpu_type)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		void *library = dlopen("libpfm.so.4", RTLD_LAZY);
		struct comparison comparison = { cpu_type,
						 dlsym(library, "pfm_get_os_event_encoding"), 0,
						 0 };

		setenv("LIBPFM_FORCE_PMU", model, 1);
		_exit(events_list(FAMILY_VENDOR, &(struct event_visitor){ compare, &comparison }) ||
		      comparison.differed || comparison.agreed < 150);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void every_event_that_it_takes_agrees_with_libpfm4(void **state UNUSED)
{
	skip_unless_x86("libpfm4 knows only its own architecture's models");

	assert_agreement("core", INTEL);
	assert_agreement("skl", INTEL);
	assert_agreement("amd64_fam10h_barcelona", AMD);
	assert_agreement("amd64_fam15h_interlagos", FAMILY_15H);
}

static struct error *schedule(const char *cpu_type, size_t slots, const char *list, uint8_t *owners)
{
	CLEANUP(event_vec_deinit) event_vec events = { 0 };
	struct xenoprof_counter counters[XENOPROF_COUNTER_SLOTS];

	assert_null(events_parse(list, &events));
	for (size_t i = 0; i < events.len; i++)
		TRY(xenoprof_encode(cpu_type, CPU_HZ, &events.data[i], (struct rate){ 0 },
				    &counters[i]));
	return xenoprof_assign(cpu_type, slots, events.data, counters, events.len, owners);
}

static void assert_mistake(const char *cpu_type, size_t slots, const char *list, const char *phrase)
{
	uint8_t owners[XENOPROF_COUNTER_SLOTS] = { 0 };
	AUTO_ERROR struct error *error = schedule(cpu_type, slots, list, owners);

	assert_true(error_is(error, ERROR_BAD_COUNTER_SETTING) && strstr(error->message, phrase));
}

static void what_xen_would_get_wrong_is_refused(void **state UNUSED)
{
	assert_mistake(AMD, 4, "r1000000c0", "up to 0xff");
	assert_mistake(AMD, 4, "r1800076", "up to 0xff");
	assert_mistake(INTEL, 4, "r20003c", "edge, inv and cmask");
	assert_mistake(INTEL, 4, "r0300", "fixed counters");
	assert_mistake(INTEL, 4, "cpu/event=0xb7,config1=1/", "extra register");
	assert_mistake(INTEL, 4, "cycles:pp", "precise");
}

static void only_an_event_known_to_be_rare_may_have_a_short_period(void **state UNUSED)
{
	uint8_t owners[XENOPROF_COUNTER_SLOTS] = { 0 };

	assert_null(schedule(INTEL, 4, "r412e:6000", owners));
	assert_mistake(INTEL, 4, "r01c2:6000", "a count of 100000 or more");
	assert_mistake(AMD, 4, "CPU_CLK_UNHALTED:99999", "a count of 100000 or more");
}

static void more_events_than_counters_are_refused(void **state UNUSED)
{
	assert_mistake(INTEL, 2, "r3c,rc0,rc4", "2 counters on this CPU");
}

static void events_move_to_the_counters_that_can_count_them(void **state UNUSED)
{
	uint8_t owners[XENOPROF_COUNTER_SLOTS] = { 0 };

	/* The first two go anywhere, the next three only in 0 to 2, and the last only in 3. */
	assert_null(schedule(FAMILY_15H, 6, "rc0,rc2,r76,r077e,r80,r03", owners));
	for (size_t slot = 0; slot < 3; slot++)
		assert_in_range(owners[slot], 2, 4);
	assert_int_equal(owners[3], 5);
	assert_int_equal(owners[4] + owners[5], 1);
	assert_int_equal(owners[6], NO_OWNER);
	assert_mistake(FAMILY_15H, 6, "r76,r077e,r80,r81", "no counter left that can count r81");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_event_that_it_takes_agrees_with_libpfm4),
		cmocka_unit_test(what_xen_would_get_wrong_is_refused),
		cmocka_unit_test(only_an_event_known_to_be_rare_may_have_a_short_period),
		cmocka_unit_test(more_events_than_counters_are_refused),
		cmocka_unit_test(events_move_to_the_counters_that_can_count_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
