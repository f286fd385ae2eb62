/* Xen's trace, from constructed buffers: Intel's exits, many CPUs and exact times. */
#include "testing.h"
#include "xen/trace/accounting.h"

#include <xen/trace.h>

#define CPUS 5
#define BUFFER_BYTES 1000
#define GUEST 0x70001 /* vCPU 1 of domain 7 */
#define DOM0 0

#define CHANGE(from, to) (TRC_SCHED_RUNSTATE_CHANGE | (from) << 8 | (to) << 4)
#define EXIT (TRC_HVM_ENTRYEXIT + 2 + TRC_64_FLAG)

struct fake_buffer {
	struct t_buf header;
	uint8_t bytes[BUFFER_BYTES];
};

static void put_record(struct fake_buffer *buffer, uint32_t event, uint64_t tsc, uint32_t word)
{
	uint32_t head = event | 1U << TRACE_EXTRA_SHIFT | (tsc ? TRC_HD_CYCLE_FLAG : 0);
	uint32_t words[] = { head, tsc ? (uint32_t)tsc : word, (uint32_t)(tsc >> 32), word };
	uint32_t size = tsc ? 16 : 8;

	if (buffer->header.prod % BUFFER_BYTES + size > BUFFER_BYTES)
		put_record(buffer, TRC_TRACE_WRAP_BUFFER, 0, 0);
	memcpy(buffer->bytes + buffer->header.prod % BUFFER_BYTES, words, size);
	buffer->header.prod = (buffer->header.prod + size) % (2 * BUFFER_BYTES);
}

static struct trace_buffers adopt(struct fake_buffer *fakes)
{
	struct trace_buffers buffers = { 0 };

	require(vec_resize(&buffers.cpus, CPUS + 1) && vec_reserve(&buffers.heap, CPUS + 1));
	for (uint32_t cpu = 0; cpu < CPUS; cpu++)
		buffers.cpus.data[cpu] =
			(struct trace_buffer){ &fakes[cpu].header, BUFFER_BYTES, .next.cpu = cpu };
	return buffers;
}

static void records_come_once_and_in_order_across_wraps(void **state UNUSED)
{
	struct fake_buffer fakes[CPUS] = { 0 };
	struct trace_buffers buffers = adopt(fakes);
	uint64_t seed = 1, start = UINT64_C(1) << 40;
	uint32_t written = 0, read = 0;
	struct trace_record record;

	for (int pass = 0; pass < 200; pass++) {
		for (uint32_t n = random_below(&seed, 40); n > 0; n--, written++)
			put_record(&fakes[random_below(&seed, CPUS)], EXIT, start + written,
				   written);
		assert_false(trace_buffers_begin(&buffers));
		while (trace_buffers_next(&buffers, &record)) {
			if (record.event == TRC_TRACE_WRAP_BUFFER)
				continue;
			assert_int_equal(record.tsc, start + read);
			assert_int_equal(record.words[0], read++);
		}
		assert_int_equal(read, written);
		assert_false(trace_buffers_discard(&buffers));
	}
	vec_deinit(&buffers.cpus);
	vec_deinit(&buffers.heap);
}

static void any_bytes_and_indexes_end_within_the_buffer(void **state UNUSED)
{
	struct fake_buffer fakes[CPUS];
	struct trace_buffers buffers = adopt(fakes);
	struct trace_record record;
	uint64_t seed = 2;

	for (int pass = 0; pass < 2000; pass++) {
		size_t count = 0;

		for (size_t i = 0; i < sizeof(fakes); i++)
			((uint8_t *)fakes)[i] = (uint8_t)random_below(&seed, 256);
		for (trace_buffers_begin(&buffers); trace_buffers_next(&buffers, &record);)
			count++;
		assert_true(count <= CPUS * BUFFER_BYTES / 4);
	}
	vec_deinit(&buffers.cpus);
	vec_deinit(&buffers.heap);
}

struct books {
	struct accounting accounting;
	struct vcpu_totals guest;
};

static void enter(struct books *books, uint64_t tsc, uint32_t cpu, uint32_t event, uint32_t word)
{
	accounting_enter(&books->accounting, &(struct trace_record){ tsc, cpu, event, { word } });
}

static int open_books(void **state)
{
	struct books *books = *state = malloc(sizeof(*books));

	require(books && accounting_init(&books->accounting, 2, false));
	enter(books, 1000, 1, TRC_SCHED_CONTINUE_RUNNING, DOM0);
	require(accounting_open(&books->accounting, GUEST, &books->guest));
	accounting_seed(&books->accounting, GUEST, STATE_RUNNING, 0);
	return 0;
}

static int close_books(void **state)
{
	accounting_deinit(&((struct books *)*state)->accounting);
	free(*state);
	return 0;
}

static void an_exit_costs_only_its_time_on_a_cpu(void **state)
{
	struct books *books = *state;
	const uint32_t hlt = 12;
	char name[32];

	enter(books, 1100, 0, EXIT, hlt);
	enter(books, 1110, 0, CHANGE(STATE_RUNNING, STATE_BLOCKED), GUEST);
	enter(books, 1200, 0, TRC_PV_HYPERCALL_V2, 17);
	enter(books, 1500, 1, CHANGE(STATE_BLOCKED, STATE_WAITING), GUEST);
	enter(books, 1550, 1, TRC_PV_HYPERCALL_V2, 17);
	enter(books, 1600, 1, CHANGE(STATE_WAITING, STATE_RUNNING), GUEST);
	enter(books, 1605, 1, TRC_HVM_VMENTRY, 0);
	enter(books, 1700, 1, TRC_HVM_VMMCALL, UINT32_MAX);
	accounting_settle(&books->accounting);

	assert_int_equal(books->guest.times[STATE_RUNNING], 110 + 100);
	assert_int_equal(books->guest.times[STATE_BLOCKED], 390);
	assert_int_equal(books->guest.times[STATE_WAITING], 100);
	assert_int_equal(books->guest.exits[hlt].ticks, 10 + 5);
	assert_int_equal(books->guest.exits[hlt].count, 1);
	assert_int_equal(books->guest.hypercalls[17], 0);
	assert_int_equal(books->guest.hypercalls[HYPERCALL_CODES - 1], 1);
	exit_name(hlt, false, name, sizeof(name));
	assert_string_equal(name, "HLT");
}

static void a_gap_is_left_out_rather_than_guessed(void **state)
{
	struct books *books = *state;

	enter(books, 1100, 0, EXIT, 1);
	accounting_settle(&books->accounting);
	accounting_enter(&books->accounting,
			 &(struct trace_record){ 9000, 0, TRC_LOST_RECORDS, { 42, 0x10007 } });
	enter(books, 9010, 0, TRC_HVM_VMENTRY, 0);
	enter(books, 9020, 0, TRC_HVM_VMMCALL, 17);
	enter(books, 9030, 0, CHANGE(STATE_RUNNING, STATE_WAITING), GUEST);
	accounting_settle(&books->accounting);

	assert_int_equal(books->accounting.lost, 42);
	assert_int_equal(books->guest.times[STATE_RUNNING], 100 + 30);
	assert_int_equal(books->guest.exits[1].count, 0);
	assert_int_equal(books->guest.hypercalls[17], 1);
}

static void an_overtaken_record_does_not_set_the_state(void **state)
{
	struct books *books = *state;

	enter(books, 1100, 0, CHANGE(STATE_RUNNING, STATE_BLOCKED), GUEST);
	enter(books, 1300, 0, CHANGE(STATE_WAITING, STATE_RUNNING), GUEST);
	enter(books, 1299, 1, CHANGE(STATE_BLOCKED, STATE_WAITING), GUEST);
	enter(books, 2300, 1, TRC_SCHED_CONTINUE_RUNNING, DOM0);
	accounting_settle(&books->accounting);

	assert_int_equal(books->guest.times[STATE_RUNNING], 100 + 1000);
}

static void exits_have_xens_names(void **state UNUSED)
{
	static const struct {
		uint32_t reason;
		bool is_svm;
		const char *name;
	} cases[] = {
		{ 0x400, true, "NPF" },	       { 0x13, true, "CR3_WRITE" },
		{ 0x27, true, "DR7_READ" },    { 0x4e, true, "EXCEPTION_14" },
		{ 0x7c, true, "MSR" },	       { 0x402, true, "exit_0x402" },
		{ UINT32_MAX, true, "other" }, { 48, false, "EPT_VIOLATION" },
		{ 0x400, false, "other" },     { 0x80000021, false, "INVALID_GUEST_STATE" },
	};
	char name[32];

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		exit_name(exit_code(cases[i].reason, cases[i].is_svm), cases[i].is_svm, name,
			  sizeof(name));
		assert_string_equal(name, cases[i].name);
	}
}

#define WITH_BOOKS(test) cmocka_unit_test_setup_teardown(test, open_books, close_books)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_once_and_in_order_across_wraps),
		cmocka_unit_test(any_bytes_and_indexes_end_within_the_buffer),
		WITH_BOOKS(an_exit_costs_only_its_time_on_a_cpu),
		WITH_BOOKS(a_gap_is_left_out_rather_than_guessed),
		WITH_BOOKS(an_overtaken_record_does_not_set_the_state),
		cmocka_unit_test(exits_have_xens_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
