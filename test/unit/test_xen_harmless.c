/* The checks that keep xprof from harming a host or a guest, on what the lab cannot offer. */
#include <xprof/arch/x86_64.h>

#include "guest/chain_finder.h"
#include "testing.h"
#include "xen/selection.h"
#include "xen/xenoprof/offer.h"

#define UUID "7a35a828-4c7a-4202-afec-d0494e672cff"
#define CODE UINT64_C(0xfffff80312340000)
#define STACK UINT64_C(0xffffa10000001000)

static void the_last_word_on_the_watchdog_counts(void **state UNUSED)
{
	static const char *const on[] = {
		"dom0_mem=2048M,max:2048M watchdog ucode=scan",
		"watchdog=force",
		"watchdog=1",
		"watchdog=0  watchdog ",
		"watchdog_timeout=300",
	};
	static const char *const off[] = {
		"",	      "placeholder smt=off", "watchdog no-watchdog",
		"nowatchdog", "watchdog=false",	     "watchdog watchdog_timeout=0",
	};

	for (size_t i = 0; i < ARRAY_LEN(on); i++)
		assert_true(boots_with_watchdog(on[i]));
	for (size_t i = 0; i < ARRAY_LEN(off); i++)
		assert_false(boots_with_watchdog(off[i]));
}

/* The signatures are those of a Skylake server, a Core 2, a Pentium 4, a Bulldozer and a Zen 3. */
static void the_pmu_is_known_without_a_session(void **state UNUSED)
{
	struct xenoprof_offer offer;

	assert_true(xenoprof_describe_cpu(true, false, 0x50654, &offer));
	assert_string_equal(offer.cpu_type, "i386/arch_perfmon");
	assert_true(xenoprof_describe_cpu(true, false, 0x6f6, &offer));
	assert_string_equal(offer.cpu_type, "i386/core_2");
	assert_false(xenoprof_describe_cpu(true, false, 0xf29, &offer));
	assert_true(xenoprof_describe_cpu(false, true, 0x600f12, &offer));
	assert_string_equal(offer.cpu_type, "x86-64/family15h");
	assert_int_equal(offer.counters, 6);
	assert_false(xenoprof_describe_cpu(false, true, 0xa00f11, &offer));
}

/* Two frame records, of which the second has this for a return address. */
static void add_stack(struct chain_finder *finder, uint64_t second)
{
	const uint64_t words[] = { STACK + 16, CODE + 64, 1, second };
	const struct stack_copy copy = {
		.registers = { [X86_64_BP] = STACK, [X86_64_SP] = STACK, [X86_64_IP] = CODE },
		.machine = EM_X86_64,
		.word_size = 8,
		.ranges[STACK_OF_KERNEL] = { STACK, sizeof(words), CUT_GUEST_MEMORY },
		.borrowed = (const uint8_t *)words,
	};

	chain_finder_add(finder, &copy);
}

static void stray_pointers_are_no_reason_to_pause(void **state UNUSED)
{
	const uint64_t stray = STACK, chain = CODE - 9;
	struct chain_finder finder = { 0 };
	int tries = 0;

	for (uint32_t sample = 0; sample < 100000;
	     sample += chain_finder_plan(&finder).probe_period) {
		add_stack(&finder, ++tries % 300 ? stray : chain);
		require(chain_finder_plan(&finder).probe_period);
	}
	assert_in_range(tries, 300, 1000);

	for (int i = 0; i < 3; i++)
		add_stack(&finder, chain);
	assert_false(chain_finder_plan(&finder).probe_period);
	for (int i = 0; i < 100; i++)
		add_stack(&finder, stray);
	assert_true(chain_finder_plan(&finder).probe_period);
}

static bool takes(const char *list, uint32_t domid, const char *name)
{
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	size_t position;

	assert_null(selection_parse(&selection, list, &(string_vec){ 0 }));
	return selection_takes(&selection, domid, name, UUID, &position);
}

static void a_guest_is_left_out_however_it_is_named(void **state UNUSED)
{
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	size_t position;

	assert_false(takes("all,-DB", 5, "db"));
	assert_false(takes("all,-7A35A828-4C7A-4202-AFEC-D0494E672CFF", 5, "db"));
	assert_true(takes("all,-db2", 5, "db"));
	assert_false(takes("DB", 5, "db"));

	/* After a reboot it has another id. */
	assert_null(selection_parse(&selection, "all,-5", &(string_vec){ 0 }));
	assert_null(selection_remember(&selection, UUID));
	assert_false(selection_takes(&selection, NO_NUMBER, "db", UUID, &position));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_last_word_on_the_watchdog_counts),
		cmocka_unit_test(the_pmu_is_known_without_a_session),
		cmocka_unit_test(stray_pointers_are_no_reason_to_pause),
		cmocka_unit_test(a_guest_is_left_out_however_it_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
