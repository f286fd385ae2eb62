/* The scaling of counts, on readings that no machine here could give. */
#include <xprof/collector/counting.h>

#include "testing.h"

#define ESTIMATE(may_scale, ...)                                                   \
	({                                                                         \
		const struct reading readings[] = { __VA_ARGS__ };                 \
		struct count count_;                                               \
		count_estimate(readings, ARRAY_LEN(readings), may_scale, &count_); \
		count_;                                                            \
	})

static void a_count_with_its_own_counter_is_left_alone(void **state UNUSED)
{
	struct count count = ESTIMATE(true, { 7, 1000, 1000 }, { 0, 0, 0 }, { 5, 20, 20 });

	assert_int_equal(count.state, COUNT_EXACT);
	assert_int_equal(count.value, 12);
	assert_float_equal(count_percent_measured(&count), 100, 0);
}

static void a_true_zero_is_a_value(void **state UNUSED)
{
	struct count count = ESTIMATE(true, { 0, 1000, 1000 });

	assert_true(count_has_value(&count) && count.value == 0);
}

static void an_event_that_never_ran_has_none(void **state UNUSED)
{
	assert_int_equal(ESTIMATE(true, { 0, 1000, 0 }, { 0, 900, 0 }).state, COUNT_NOT_COUNTED);
	assert_int_equal(ESTIMATE(true, { 0, 0, 0 }).state, COUNT_NOT_COUNTED);
}

/* Scaling the sums instead would give 1,616. */
static void each_cpu_is_scaled_by_its_own_share(void **state UNUSED)
{
	struct count count = ESTIMATE(true, { 1000, 1000, 250 }, { 10, 1000, 1000 });

	assert_int_equal(count.state, COUNT_SCALED);
	assert_int_equal(count.value, 4010);
	assert_int_equal(count.raw, 1010);
	assert_float_equal(count_percent_measured(&count), 62.5, 0.001);
}

static void a_cpu_without_a_turn_is_not_taken_for_idle(void **state UNUSED)
{
	struct count count = ESTIMATE(true, { 300, 1000, 500 }, { 0, 1000, 0 });

	assert_int_equal(count.value, 1200);
	assert_float_equal(count_percent_measured(&count), 25, 0.001);
}

static void one_kind_of_core_does_not_speak_for_the_other(void **state UNUSED)
{
	struct count count = ESTIMATE(false, { 300, 1000, 500 });

	assert_int_equal(count.state, COUNT_PARTIAL);
	assert_int_equal(count.value, 300);
}

static void a_year_of_cycles_does_not_overflow(void **state UNUSED)
{
	const uint64_t year = 365 * UINT64_C(86400) * NS_PER_S;

	assert_int_equal(ESTIMATE(true, { year, year, year / 4 }).value, 4 * year);
	assert_int_equal(ESTIMATE(true, { year, year, 1 }).value, UINT64_MAX);
}

static void a_share_is_never_rounded_to_all_or_nothing(void **state UNUSED)
{
	struct count brief = ESTIMATE(true, { 1, NS_PER_S, 1 });
	struct count nearly = ESTIMATE(true, { 1, NS_PER_S, NS_PER_S }, { 1, 1000, 500 });

	assert_true(count_percent_measured(&brief) >= 0.01);
	assert_true(count_percent_measured(&nearly) <= 99.99);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_count_with_its_own_counter_is_left_alone),
		cmocka_unit_test(a_true_zero_is_a_value),
		cmocka_unit_test(an_event_that_never_ran_has_none),
		cmocka_unit_test(each_cpu_is_scaled_by_its_own_share),
		cmocka_unit_test(a_cpu_without_a_turn_is_not_taken_for_idle),
		cmocka_unit_test(one_kind_of_core_does_not_speak_for_the_other),
		cmocka_unit_test(a_year_of_cycles_does_not_overflow),
		cmocka_unit_test(a_share_is_never_rounded_to_all_or_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
