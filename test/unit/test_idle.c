/* Which samples of Linux's idle task are idle. */
#include "kernel/idle.h"
#include "testing.h"

#define BASE UINT64_C(0xffffffff9a600000)

static struct image image_with(struct symtab *symbols, const char *name)
{
	AUTO_ERROR struct error *error =
		symtab_add(symbols, (struct symtab_entry){ .start = BASE, .end = BASE + 16 }, name,
			   strlen(name));

	require(!error);
	symtab_finish(symbols, true);
	return (struct image){ .def.base = BASE, .bias = BASE, .symbols = symbols };
}

static enum idle_role role_of(const char *name, struct idle_section section)
{
	CLEANUP(symtab_deinit) struct symtab symbols = { 0 };
	struct image image = image_with(&symbols, name);

	return idle_role_of(&section, image_locate(&image, BASE + 8));
}

static bool spins(const char *name)
{
	CLEANUP(symtab_deinit) struct symtab symbols = { 0 };
	struct image image = image_with(&symbols, name);

	return idle_spins_at(image_locate(&image, BASE + 8));
}

static bool idles(const char *innermost, const char *caller)
{
	const struct idle_section unknown = { 0 };

	return is_idling(role_of(innermost, unknown), role_of(caller, unknown));
}

static void functions_that_sleep_are_idle_and_interrupts_are_work(UNUSED void **state)
{
	const char *const asleep[] = { "acpi_processor_ffh_cstate_enter", "cpuidle_enter_state",
				       "cpu_idle_poll.isra.0", "pv_native_safe_halt", "io_idle" };
	const char *const working[] = { "idle_cpu",
					"select_idle_sibling",
					"_nohz_idle_balance",
					"delay_halt_mwaitx",
					"do_idl",
					"do_idle_work",
					"" };

	for (size_t i = 0; i < ARRAY_LEN(asleep); i++)
		assert_true(idles(asleep[i], ""));
	for (size_t i = 0; i < ARRAY_LEN(working); i++)
		assert_false(idles(working[i], "do_idle"));
}

static void the_section_has_drivers_that_the_list_lacks(UNUSED void **state)
{
	assert_int_equal(role_of("new_driver", (struct idle_section){ BASE, BASE + 16 }),
			 CODE_IDLES);
	assert_int_equal(role_of("new_driver", (struct idle_section){ BASE, BASE + 8 }),
			 CODE_WORKS);
}

static void only_a_hypercall_that_blocks_is_idle(UNUSED void **state)
{
	assert_true(idles("xen_hypercall_pv", "xen_safe_halt"));
	assert_true(idles("xen_hypercall_amd", "xen_poll_irq_timeout"));
	assert_true(idles("xen_hypercall_sched_op", ""));
	assert_false(idles("xen_hypercall_pv", "gnttab_batch_copy"));
	assert_false(idles("xen_hypercall_pv", ""));
	assert_false(idles("xen_hypercall_grant_table_op", ""));
	assert_false(idles("xen_hypercall_sched_op", "xen_smp_send_call_function_ipi"));
}

static void only_the_polling_loops_keep_the_cpu(UNUSED void **state)
{
	assert_true(spins("cpu_idle_poll.isra.0"));
	assert_true(spins("poll_idle"));
	assert_false(spins("xen_hypercall_pv"));
	assert_false(spins("pv_native_safe_halt"));
	assert_false(spins("do_idle"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(functions_that_sleep_are_idle_and_interrupts_are_work),
		cmocka_unit_test(the_section_has_drivers_that_the_list_lacks),
		cmocka_unit_test(only_a_hypercall_that_blocks_is_idle),
		cmocka_unit_test(only_the_polling_loops_keep_the_cpu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
