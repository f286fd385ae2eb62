/* What guests may take of the resolver together: its time, and memory for JIT code's names. */
#include <sys/syscall.h>

#include "symbolize/guest/memory.h"
#include "testing.h"

#define READ_NS NS_PER_MS

static uint64_t now = 1000 * NS_PER_S;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = ns_timespec(now);
	return 0;
}

static bool try_to_read(struct guest_memory *memory)
{
	if (!guest_memory_can_afford(memory, NEED_PROGRAM))
		return false;
	guest_memory_begin_work(memory);
	now += READ_NS;
	guest_memory_end_work(memory);
	return true;
}

/* Of twenty guests, some read whenever they may. The last reads once a second, and always can. */
static double share_taken_by(size_t greedy)
{
	static struct guest_memory guests[20];
	struct guest_allowance allowance = GUEST_ALLOWANCE;
	const uint64_t from = now + 100 * NS_PER_S, length = 400 * NS_PER_S;
	uint64_t taken = 0;

	allowance.guests = ARRAY_LEN(guests);
	for (size_t i = 0; i < ARRAY_LEN(guests); i++)
		guests[i] = (struct guest_memory){ .allowance = &allowance };
	for (uint64_t next = now; now < from + length; now += READ_NS / 10) {
		for (size_t i = 0; i < greedy; i++)
			taken += try_to_read(&guests[i]) && now > from ? READ_NS : 0;
		if (now < next)
			continue;
		require(try_to_read(&guests[ARRAY_LEN(guests) - 1]));
		next += NS_PER_S;
	}
	return (double)taken / (double)length;
}

static void guests_take_a_quarter_of_the_time_each_and_half_in_all(void **state UNUSED)
{
	skip_if(is_emulated(), "it would take too long");

	assert_float_equal(share_taken_by(1), 0.25, 0.01);
	assert_float_equal(share_taken_by(5), 0.5, 0.02);
	assert_float_equal(share_taken_by(19), 0.5, 0.02);
}

static size_t fill(struct jit_table *table)
{
	for (;;) {
		AUTO_ERROR struct error *full = jit_table_add(
			table, (struct jit_function){ .start = 4096, .size = 1, .name = "f" });

		if (full)
			return table->functions.len;
	}
}

static void jit_names_fit_the_guests_room_and_the_hosts(void **state UNUSED)
{
	skip_if(is_emulated(), "it would take too long");

	struct jit_room host = { .most = 150000 };
	struct jit_room one = { .most = 100000, .outer = &host }, other = one;
	struct jit_table first = { .room = &one }, second = { .room = &other };
	const size_t alone = fill(&first);

	assert_in_range(fill(&second), alone / 2 - 1, alone / 2 + 1);
	jit_table_deinit(&first);
	assert_int_equal(fill(&second), alone);
	jit_table_deinit(&second);
	assert_int_equal(host.taken, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(guests_take_a_quarter_of_the_time_each_and_half_in_all),
		cmocka_unit_test(jit_names_fit_the_guests_room_and_the_hosts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
