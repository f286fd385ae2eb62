/* The Xen sources' arithmetic, for the hardware and the loads that the lab cannot offer. */
#include <linux/perf_event.h>
#include <string.h>

#include "testing.h"
#include "xen/vcpu/poll_timer.h"
#include "xen/xenoprof/counters.h"

#define CPU_HZ UINT64_C(3000000000)

struct outcome {
	double frequency, paused_percent;
	uint64_t longest_gap;
};

/* Every hundredth pause is outlier times as long. */
static struct outcome simulate(uint64_t frequency, uint64_t pause, uint64_t outlier)
{
	const uint64_t start = 100 * NS_PER_S, length = 60 * NS_PER_S;
	uint64_t polls = 0, paused = 0, longest_gap = 0;
	struct poll_timer timer;

	poll_timer_init(&timer, frequency, start, 42);
	for (uint64_t now = start; now < start + length; polls++) {
		uint64_t this_pause = polls % 100 == 0 ? pause * outlier : pause;
		uint64_t next = poll_timer_next(&timer, now, now, this_pause);

		paused += this_pause;
		longest_gap = MAX(longest_gap, next - now);
		now = next;
	}
	return (struct outcome){ (double)polls / 60, 100 * (double)paused / (double)length,
				 longest_gap };
}

static void cheap_pauses_get_the_full_rate(void **state UNUSED)
{
	assert_float_equal(simulate(0, 20 * NS_PER_US, 1).frequency, DEFAULT_POLL_FREQUENCY, 3);
}

static void dear_pauses_stay_within_the_budget(void **state UNUSED)
{
	for (uint64_t pause = 200 * NS_PER_US; pause < 20 * NS_PER_MS; pause *= 3) {
		assert_float_equal(simulate(0, pause, 1).paused_percent, 1.7, 0.25);
		assert_float_equal(simulate(0, pause, 20).paused_percent, 1.5, 0.49);
	}
}

static void a_late_poll_is_shared_among_samples_and_no_time_is_lost(void **state UNUSED)
{
	const uint64_t gap = 5 * NS_PER_MS;
	uint64_t unsampled = 400 * NS_PER_MS;
	struct poll_timer timer;

	poll_timer_init(&timer, NS_PER_S / gap, 0, 42);
	assert_int_equal(poll_timer_weight(&timer, 3 * gap / 2), 3 * gap / 2);
	assert_in_range(poll_timer_weight(&timer, unsampled), gap, unsampled / 6);
	for (int poll = 0; poll < 20; poll++)
		unsampled += gap - poll_timer_weight(&timer, unsampled);
	assert_int_equal(unsampled, gap);
}

static void a_sample_stands_for_a_planned_gap_but_never_for_many_seconds(void **state UNUSED)
{
	uint64_t now = 100 * NS_PER_S, next;
	struct poll_timer timer;

	poll_timer_init(&timer, 0, now, 42);
	next = poll_timer_next(&timer, now, now, 50 * NS_PER_MS);
	assert_int_equal(poll_timer_weight(&timer, next - now), next - now);
	assert_false(poll_timer_can_afford(&timer, next));
	assert_int_equal(poll_timer_shortfall(&timer), UNSAMPLED_PAUSE_BUDGET);

	for (int i = 0; i < 10; i++) {
		now = next;
		next = poll_timer_next(&timer, now, now, 300 * NS_PER_MS);
	}
	assert_true(next - now > 5 * NS_PER_S);
	assert_int_equal(poll_timer_weight(&timer, next - now), 2 * NS_PER_S);
}

static void polls_that_are_slow_by_their_pauses_keep_even_weights(void **state UNUSED)
{
	struct poll_timer paused, delayed;

	poll_timer_init(&paused, 500, 0, 42);
	delayed = paused;
	for (uint64_t now = 0; now < 10 * NS_PER_S; now += 20 * NS_PER_MS) {
		poll_timer_next(&paused, now, now, 19 * NS_PER_MS);
		poll_timer_next(&delayed, now, now, 0);
	}
	assert_int_equal(poll_timer_usual_weight(&paused), 6 * NS_PER_MS);
	assert_int_equal(poll_timer_weight(&delayed, 20 * NS_PER_MS), 20 * NS_PER_MS);
	assert_int_equal(poll_timer_shortfall(&paused), UNSAMPLED_SLOW_POLLS);
	assert_int_equal(poll_timer_shortfall(&delayed), UNSAMPLED_SLOW_POLLS);
}

static void an_outlier_leaves_no_long_gap(void **state UNUSED)
{
	assert_true(simulate(0, 100 * NS_PER_US, 200).longest_gap < 500 * NS_PER_MS);
}

static void a_given_rate_is_kept_whatever_it_costs(void **state UNUSED)
{
	assert_float_equal(simulate(500, NS_PER_MS, 1).frequency, 500, 5);
}

static struct error *encode(const char *cpu, uint64_t config, struct rate rate,
			    struct xenoprof_counter *counter)
{
	const struct event event = { .name = "it", .type = PERF_TYPE_HARDWARE, .config = config };

	return xenoprof_encode(cpu, CPU_HZ, &event, rate, counter);
}

/* The codes are those of the vendors' manuals. */
static void cycles_on_both_vendors(void **state UNUSED)
{
	struct xenoprof_counter counter;

	assert_null(encode("x86-64/family10", PERF_COUNT_HW_CPU_CYCLES, (struct rate){ 1000, 0 },
			   &counter));
	assert_int_equal(counter.event, 0x76);
	assert_int_equal(counter.count, 3000000);
	assert_true(counter.enabled && counter.user && counter.kernel);

	assert_null(encode("i386/arch_perfmon", PERF_COUNT_HW_CPU_CYCLES, (struct rate){ 1, 0 },
			   &counter));
	assert_int_equal(counter.event, 0x3c);
	assert_int_equal(counter.count, INT32_MAX);
}

static void unsafe_periods_are_refused(void **state UNUSED)
{
	const struct rate rates[] = { { 0, 99999 }, { 40000, 0 }, { 0, UINT64_C(1) << 31 } };
	struct xenoprof_counter counter;

	for (size_t i = 0; i < ARRAY_LEN(rates); i++) {
		AUTO_ERROR struct error *error =
			encode("x86-64/family10", PERF_COUNT_HW_CPU_CYCLES, rates[i], &counter);

		assert_true(error_is(error, ERROR_BAD_COUNTER_SETTING));
	}
}

static void an_unknown_pmu_is_not_programmed(void **state UNUSED)
{
	struct xenoprof_counter counter;
	AUTO_ERROR struct error *error =
		encode("i386/p4-ht", PERF_COUNT_HW_CPU_CYCLES, (struct rate){ 0 }, &counter);

	assert_true(error && !error_is(error, ERROR_BAD_COUNTER_SETTING));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cheap_pauses_get_the_full_rate),
		cmocka_unit_test(dear_pauses_stay_within_the_budget),
		cmocka_unit_test(a_late_poll_is_shared_among_samples_and_no_time_is_lost),
		cmocka_unit_test(a_sample_stands_for_a_planned_gap_but_never_for_many_seconds),
		cmocka_unit_test(polls_that_are_slow_by_their_pauses_keep_even_weights),
		cmocka_unit_test(an_outlier_leaves_no_long_gap),
		cmocka_unit_test(a_given_rate_is_kept_whatever_it_costs),
		cmocka_unit_test(cycles_on_both_vendors),
		cmocka_unit_test(unsafe_periods_are_refused),
		cmocka_unit_test(an_unknown_pmu_is_not_programmed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
