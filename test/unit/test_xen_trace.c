/* Xen's trace, from constructed buffers: Intel's exits, many CPUs and exact times. */
#include "testing.h"
#include "xen/trace/accounting.h"

#include <xen/trace.h>

#define CPUS 5
#define BUFFER_BYTES 1000
#define GUEST 0x70001 /* vCPU 1 of domain 7 */
#define DOM0 0
#define HOG 0x30000
#define OTHER 0x40002
#define IDLE 0x7fff0000
#define TICKS_PER_MS 1000000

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

	require(books && accounting_init(&books->accounting, 2, TICKS_PER_MS, false));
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

static struct exit_total exits_at(const struct books *books, struct exit_site site)
{
	const uint32_t id = intern_find(&books->guest.exit_sites, &site, sizeof(site));

	return id ? books->guest.exits.data[id - 1] : (struct exit_total){ 0 };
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
	assert_int_equal(exits_at(books, (struct exit_site){ .code = hlt }).ticks, 10 + 5);
	assert_int_equal(exits_at(books, (struct exit_site){ .code = hlt }).count, 1);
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
	assert_int_equal(books->guest.exits.len, 0);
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

static void switch_to(struct books *books, uint64_t tsc, uint32_t cpu, uint32_t from,
		      enum run_state then, uint32_t to)
{
	enter(books, tsc, cpu, CHANGE(STATE_RUNNING, then), from);
	enter(books, tsc, cpu, CHANGE(STATE_WAITING, STATE_RUNNING), to);
}

static uint64_t held_by(const struct books *books, uint32_t key)
{
	vec_each(holder, &books->guest.holders)
		if (holder->domid == key >> 16)
			return holder->time;
	return 0;
}

static void a_wait_is_blamed_on_those_who_held_the_cpu(void **state)
{
	struct books *books = *state;

	switch_to(books, 1100, 0, GUEST, STATE_WAITING, HOG);
	switch_to(books, 1200, 1, DOM0, STATE_BLOCKED, OTHER);
	switch_to(books, 1400, 0, HOG, STATE_WAITING, DOM0);
	switch_to(books, 1420, 0, DOM0, STATE_BLOCKED, HOG);
	enter(books, 1500, 1, TRC_SCHED_CONTINUE_RUNNING, OTHER);
	assert_int_equal(accounting_explain(&books->accounting, GUEST), 0);
	accounting_drop_history(&books->accounting);
	assert_int_equal(held_by(books, HOG), 380);

	switch_to(books, 1600, 0, HOG, STATE_BLOCKED, IDLE);
	switch_to(books, 1607, 0, IDLE, STATE_WAITING, GUEST);
	accounting_settle(&books->accounting);
	assert_int_equal(books->guest.times[STATE_WAITING], 507);
	assert_int_equal(held_by(books, HOG), 480);
	assert_int_equal(held_by(books, DOM0), 20);
	assert_int_equal(books->guest.holders.len, 2);
	assert_int_equal(books->guest.holders.data[0].cpu, 0);
	assert_int_equal(books->guest.slowest.cases[0].ns, 0);
}

static void a_holder_from_before_a_loss_is_not_guessed(void **state)
{
	struct books *books = *state;

	switch_to(books, 1100, 0, GUEST, STATE_WAITING, HOG);
	accounting_enter(&books->accounting,
			 &(struct trace_record){ 9000, 1, TRC_LOST_RECORDS, { 42, 0 } });
	switch_to(books, 9030, 0, OTHER, STATE_WAITING, GUEST);

	assert_int_equal(held_by(books, HOG), 0);
	assert_int_equal(held_by(books, OTHER), 30);
}

static void parking_is_told_from_a_pause_by_what_ends_it(void **state)
{
	struct books *books = *state;

	/* credit, and then credit2 while dom0 happens to be in a hypercall. */
	switch_to(books, 1100, 0, GUEST, STATE_OFFLINE, IDLE);
	enter(books, 1110, 1, TRC_PV_HYPERCALL_V2, __HYPERVISOR_iret);
	enter(books, 1130, 1, CHANGE(STATE_OFFLINE, STATE_WAITING), GUEST);
	switch_to(books, 1140, 0, IDLE, STATE_WAITING, GUEST);
	switch_to(books, 1200, 0, GUEST, STATE_OFFLINE, DOM0);
	enter(books, 1210, 0, TRC_PV_HYPERCALL_V2, __HYPERVISOR_domctl);
	enter(books, 1700, 0, CHANGE(STATE_RUNNING, STATE_BLOCKED), DOM0);
	enter(books, 1700, 0, CHANGE(STATE_OFFLINE, STATE_RUNNING), GUEST);
	assert_int_equal(books->guest.parked, 30 + 500);

	switch_to(books, 2000, 0, GUEST, STATE_OFFLINE, IDLE);
	enter(books, 5000, 1, TRC_PV_HYPERCALL_V2, __HYPERVISOR_domctl);
	assert_int_equal(accounting_explain(&books->accounting, GUEST), 3000);
	enter(books, 6000, 1, CHANGE(STATE_OFFLINE, STATE_WAITING), GUEST);
	assert_int_equal(books->guest.parked, 30 + 500);
}

static void the_slowest_wakeups_are_exact_and_none_is_lost(void **state)
{
	struct books *books = *state;
	uint64_t tsc = 2000, counted = 0;

	for (uint64_t latency = 1000; latency <= 100000; latency += 1000) {
		switch_to(books, tsc, 0, GUEST, STATE_BLOCKED, HOG);
		enter(books, tsc + 10, 1, CHANGE(STATE_BLOCKED, STATE_WAITING), GUEST);
		tsc += 10 + latency;
		switch_to(books, tsc, 0, HOG, STATE_WAITING, GUEST);
	}
	assert_int_equal(books->guest.slowest.cases[0].time, tsc - 100000);
	for (size_t i = 0; i < SLOWEST_WAKEUPS; i++)
		assert_int_equal(books->guest.slowest.cases[i].ns, 100000 - 1000 * i);
	map_each(bucket, &books->guest.latencies) {
		assert_in_range(bucket->key, 970, 98000);
		counted += bucket->value;
	}
	assert_int_equal(counted, 100 - SLOWEST_WAKEUPS);
}

static void take_exit(struct books *books, uint32_t flags, uint64_t ip, uint32_t handler,
		      uint64_t operand)
{
	const struct trace_record records[] = {
		{ 1100, 0, EXIT | flags, { 30, (uint32_t)ip, (uint32_t)(ip >> 32) } },
		{ 1100, 0, handler, { (uint32_t)operand, (uint32_t)(operand >> 32) ?: 0xda7a } },
		{ 1100, 0, TRC_HVM_IOPORT_READ, { 0x71 } },
		{ 1100, 0, TRC_HVM_VMENTRY, { 0 } },
	};

	for (size_t i = 0; i < ARRAY_LEN(records); i++)
		accounting_enter(&books->accounting, &records[i]);
}

static void an_exit_has_its_address_and_first_operand(void **state)
{
	const uint64_t ip = UINT64_C(0x7f0012345678), high = UINT64_C(0x380000010);
	struct books *books = *state;

	take_exit(books, 0, ip, TRC_HVM_IOPORT_WRITE, 0x70);
	take_exit(books, 0, ip, TRC_HVM_IOPORT_WRITE, 0x70);
	take_exit(books, 0, ip, TRC_HVM_MSR_WRITE, 0x6e0);
	take_exit(books, 0, ip, TRC_HVM_IOMEM_READ, 0xfee00380);
	take_exit(books, 0, ip, TRC_HVM_IOMEM_WRITE | TRC_64_FLAG, high);
	take_exit(books, TRC_HVM_NESTEDFLAG, ip, TRC_HVM_MSR_READ, 0x10);

	assert_int_equal(exits_at(books, (struct exit_site){ ip, 0x70, 30, OPERAND_PORT }).count,
			 2);
	assert_true(exits_at(books, (struct exit_site){ ip, 0x6e0, 30, OPERAND_MSR }).count);
	assert_true(exits_at(books, (struct exit_site){ ip, 0xfee00380, 30, OPERAND_MMIO }).count);
	assert_true(exits_at(books, (struct exit_site){ ip, high, 30, OPERAND_MMIO }).count);
	assert_true(exits_at(books, (struct exit_site){ 0, 0x10, 30, OPERAND_MSR }).count);
}

static void a_guest_cannot_fill_memory_with_sites(void **state)
{
	struct books *books = *state;

	for (uint32_t msr = 0; msr < 3 * EXIT_SITES_MAX; msr++)
		take_exit(books, 0, 0x1000, TRC_HVM_MSR_READ, msr);

	assert_int_equal(books->guest.exits.len, EXIT_SITES_MAX + 1);
	assert_int_equal(exits_at(books, (struct exit_site){ .code = 30 }).count,
			 2 * EXIT_SITES_MAX);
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
		WITH_BOOKS(a_wait_is_blamed_on_those_who_held_the_cpu),
		WITH_BOOKS(a_holder_from_before_a_loss_is_not_guessed),
		WITH_BOOKS(parking_is_told_from_a_pause_by_what_ends_it),
		WITH_BOOKS(the_slowest_wakeups_are_exact_and_none_is_lost),
		WITH_BOOKS(an_exit_has_its_address_and_first_operand),
		WITH_BOOKS(a_guest_cannot_fill_memory_with_sites),
		cmocka_unit_test(exits_have_xens_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
