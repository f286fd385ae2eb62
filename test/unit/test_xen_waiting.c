/* The estimate of why a vCPU waited, sets of CPUs as text, and how guests end, without a Xen. */
#include "testing.h"
#include "xen/lifecycle.h"
#include "xen/sched/settings_text.h"

#define MS NS_PER_MS
#define HOG 3

/* One second in which the domain, a hog and dom0 ran for so long on one CPU. */
static uint64_t explain(uint16_t cap, uint64_t ran, uint64_t hog_ran, uint64_t dom0_ran,
			uint64_t waited, uint64_t *by_hog)
{
	struct census_vcpu vcpu = { .rivalry = {
					    .elapsed = NS_PER_S, .ran = ran, .domain_ran = ran } };
	struct census_domain domain = { .vcpus = { &vcpu, 1, 1 }, .share.cap = cap };
	holder_vec holders = { 0 };

	holders_add(&vcpu.rivalry.rivals, (struct holder){ HOG, 0, hog_ran });
	holders_add(&vcpu.rivalry.rivals, (struct holder){ 0, 0, dom0_ran });

	const uint64_t capped = census_explain(&domain, 0, NS_PER_S, waited, &holders);

	*by_hog = holders.len && holders.data[0].domid == HOG ? holders.data[0].time : 0;
	vec_deinit(&holders);
	vec_deinit(&vcpu.rivalry.rivals);
	return capped;
}

static void rivals_share_the_blame_but_for_no_longer_than_they_ran(void **state UNUSED)
{
	uint64_t by_hog;

	assert_int_equal(explain(0, 10 * MS, 600 * MS, 200 * MS, 100 * MS, &by_hog), 0);
	assert_int_equal(by_hog, 75 * MS);
	assert_int_equal(explain(0, 500 * MS, 20 * MS, 0, 480 * MS, &by_hog), 0);
	assert_int_equal(by_hog, 20 * MS);
}

static void a_cpu_that_is_mostly_idle_is_slow_to_wake_and_has_no_holder(void **state UNUSED)
{
	uint64_t by_hog;

	explain(0, 20 * MS, 13 * MS, 0, 13 * MS, &by_hog);
	assert_in_range(by_hog, 0, 2 * MS);
}

static void a_cap_is_to_blame_if_it_was_reached_or_the_cpu_was_idle(void **state UNUSED)
{
	uint64_t by_hog;

	assert_int_equal(explain(25, 240 * MS, 760 * MS, 0, 760 * MS, &by_hog), 760 * MS);
	assert_int_equal(by_hog, 0);
	assert_int_equal(explain(80, 500 * MS, 500 * MS, 0, 500 * MS, &by_hog), 0);
	assert_int_equal(by_hog, 500 * MS);
	assert_int_equal(explain(25, 100 * MS, 10 * MS, 0, 300 * MS, &by_hog), 290 * MS);
	/* A cap that was set a moment ago. */
	assert_int_equal(explain(25, 500 * MS, 500 * MS, 0, 500 * MS, &by_hog), 0);
}

static void a_cap_is_not_blamed_for_what_it_cannot_have_done(void **state UNUSED)
{
	uint64_t by_hog;

	/* A guest that waits for its device model. At 80%, 100 ms of work are earned in 125. */
	assert_in_range(explain(80, 100 * MS, 0, 0, 800 * MS, &by_hog), 25 * MS, 50 * MS);
	assert_int_equal(explain(400, 100 * MS, 0, 0, 800 * MS, &by_hog), 0);
	assert_int_equal(explain(100, 880 * MS, 120 * MS, 0, 120 * MS, &by_hog), 0);
	assert_int_equal(by_hog, 120 * MS);
}

static void sets_of_cpus_are_written_as_xl_takes_them(void **state UNUSED)
{
	const struct cpu_mask mask = { { 0xa7, 0xff } };
	AUTO_BUFFER struct buffer text = { 0 };

	append_cpu_list(&text, &mask, 12);
	assert_string_equal(buffer_string(&text), "0-2,5,7-11");
}

static uint32_t shut_down(uint32_t reason)
{
	return XEN_DOMINF_shutdown | reason << XEN_DOMINF_shutdownshift;
}

static void an_ending_is_what_was_last_seen(void **state UNUSED)
{
	/* Until there is a reason, Xen sets all its bits. */
	const uint32_t alive = ~UINT32_C(0) << XEN_DOMINF_shutdownshift;
	struct guest_ending ending = { 0 };

	guest_ending_note(&ending, alive | XEN_DOMINF_paused, 1);
	assert_int_equal(ending.how, LIFECYCLE_DESTROYED);
	guest_ending_note(&ending, shut_down(SHUTDOWN_suspend), 2);
	assert_int_equal(ending.how, LIFECYCLE_SUSPENDED);
	assert_false(guest_ending_is_final(&ending));
	guest_ending_note(&ending, alive | XEN_DOMINF_running, 3);
	assert_int_equal(ending.how, LIFECYCLE_ENDED);
	guest_ending_note(&ending, shut_down(SHUTDOWN_crash), 4);
	guest_ending_note(&ending, shut_down(SHUTDOWN_crash) | XEN_DOMINF_paused | XEN_DOMINF_dying,
			  5);
	assert_int_equal(ending.how, LIFECYCLE_CRASHED);
	assert_int_equal(ending.shut_down_at, 4);
	assert_true(guest_ending_is_final(&ending));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rivals_share_the_blame_but_for_no_longer_than_they_ran),
		cmocka_unit_test(a_cpu_that_is_mostly_idle_is_slow_to_wake_and_has_no_holder),
		cmocka_unit_test(a_cap_is_to_blame_if_it_was_reached_or_the_cpu_was_idle),
		cmocka_unit_test(a_cap_is_not_blamed_for_what_it_cannot_have_done),
		cmocka_unit_test(sets_of_cpus_are_written_as_xl_takes_them),
		cmocka_unit_test(an_ending_is_what_was_last_seen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
