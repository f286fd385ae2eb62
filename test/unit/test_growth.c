/* What the recorder keeps follows the work: it shrinks again, and gives the same answers. */
#include <xprof/arch/host.h>
#include <xprof/collector/sizes.h>
#include <xprof/stream/ring.h>
#include <xprof/stream/stack_ends.h>

#include "symbolize/user/jit_table.h"
#include "symbolize/user/tasks.h"
#include "testing.h"

#define MIB (UINT64_C(1) << 20)
#define CODE_BYTES 20000

static void compact(struct jit_table *table, uint64_t horizon)
{
	AUTO_FREE uint32_t *places = calloc(table->functions.len, sizeof(*places));

	require(places);
	assert_ok(jit_table_compact(table, horizon, places));
}

static const char *name_at(const struct jit_table *table, uint64_t address, uint64_t time)
{
	bool unsure;
	const struct jit_function *function = jit_table_find(table, address, time, &unsure);

	return function ? function->name : "";
}

static void replaced_jit_functions_are_dropped_and_no_name_changes(void **state UNUSED)
{
	CLEANUP(jit_table_deinit) struct jit_table whole = { 0 }, compacted = { 0 };
	uint64_t seed = 1;

	for (uint64_t time = 100; time < 6000; time++) {
		char name[16];
		const struct jit_function function = { .start = random_below(&seed, CODE_BYTES),
						       .size = 1 + random_below(&seed, 600),
						       .name = name,
						       .not_before = time - 2,
						       .known_by = time };

		snprintf(name, sizeof(name), "f%d", (int)time);
		assert_ok(jit_table_add(&whole, function));
		assert_ok(jit_table_add(&compacted, function));
		if (time % 500)
			continue;
		compact(&compacted, time - 50);
		assert_in_range(compacted.functions.len, 1, 400);
		for (uint64_t address = 0; address < CODE_BYTES; address += 37) {
			const uint64_t recent = time - random_below(&seed, 50);
			const uint64_t old = random_below(&seed, (uint32_t)time);

			assert_string_equal(name_at(&compacted, address, recent),
					    name_at(&whole, address, recent));
			if (*name_at(&compacted, address, old))
				assert_string_equal(name_at(&compacted, address, old),
						    name_at(&whole, address, old));
		}
	}
}

static void mappings_in_any_order_cover_what_they_should(void **state UNUSED)
{
	AUTO_FREE struct mapping_message *message = calloc(1, sizeof(*message) + 1);
	CLEANUP(tasks_deinit) struct tasks tasks = { 0 };
	uint64_t truth[2048] = { 0 }; /* by address, the offset */
	uint64_t seed = 2;

	require(message);
	for (uint64_t number = 1; number < 1000; number++) {
		*message = (struct mapping_message){ .pid = 1,
						     .start = random_below(&seed, 2000),
						     .size = 1 + random_below(&seed, 20),
						     .offset = number << 16,
						     .scan = 1 };
		for (uint64_t i = 0; i < message->size; i++)
			truth[message->start + i] = message->offset + i;
		assert_ok(tasks_add_mapping(&tasks, message, 0));

		const struct process *process = tasks_find(&tasks, 1);
		uint64_t found[ARRAY_LEN(truth)] = { 0 }, end = 0;

		for (size_t i = 0; i < process->mappings.len; i++) {
			const struct mapping *mapping = process_mapping(process, i);

			assert_in_range(mapping->start, end, mapping->end - 1);
			for (end = mapping->start; end < mapping->end; end++)
				found[end] = mapping->offset + end - mapping->start;
		}
		assert_memory_equal(found, truth, sizeof(truth));
	}
}

static void a_map_shrinks_with_its_entries(void **state UNUSED)
{
	CLEANUP(map_deinit) struct map map = { 0 };

	for (uint64_t key = 1; key <= 100000; key++)
		assert_true(map_put(&map, key, key));
	for (uint64_t key = 11; key <= 100000; key++)
		map_remove(&map, key);
	assert_in_range(map.mask, 10, 1000);
	for (uint64_t key = 1; key <= 20; key++)
		assert_int_equal(map_get(&map, key), key <= 10 ? key : 0);
}

static size_t resident_bytes(const struct ring *ring)
{
	const size_t pages = ring->size / host_page_bytes();
	AUTO_FREE uint8_t *flags = malloc(pages);
	size_t count = 0;

	require(flags && mincore(ring->data, ring->size, flags) == 0);
	for (size_t i = 0; i < pages; i++)
		count += flags[i] & 1;
	return count * host_page_bytes();
}

static void the_ring_gives_back_a_backlogs_memory_once_that_is_read(void **state UNUSED)
{
	skip_if(is_emulated(), "qemu-user ignores MADV_REMOVE");

	CLEANUP(ring_deinit) struct ring producer = { 0 };
	const uint32_t size = 4096, count = 6000;
	uint64_t now = 0;

	assert_ok(ring_init(&producer, 32 * MIB));

	struct ring consumer = producer;

	for (uint32_t i = 0; i < count; i++) {
		struct message *message = ring_reserve(&producer, size, 0);

		*message = (struct message){ MESSAGE_SAMPLE, size, i };
		ring_commit(&producer, size);
	}
	for (uint32_t i = 0; i < count; i++) {
		ring_trim(&producer, now += NS_PER_S);
		assert_int_equal(ring_peek(&consumer)->time, i);
		ring_release(&consumer, ring_peek(&consumer));
	}
	assert_in_range(resident_bytes(&producer), size * count, 32 * MIB);
	for (int i = 0; i < 10; i++)
		ring_trim(&producer, now += NS_PER_S);
	assert_in_range(resident_bytes(&producer), 0, 2 * MIB);
}

static void a_copy_is_trimmed_only_at_the_word_that_was_seen_there(void **state UNUSED)
{
	AUTO_FREE struct stack_ends *ends = calloc(1, sizeof(*ends));
	const uint64_t sp = 0x7000, words[512] = { [100] = 0x401234 };
	const uint8_t *bytes = (const uint8_t *)words;

	require(ends);
	assert_int_equal(stack_ends_trim(ends, 7, sp, bytes, sizeof(words)), sizeof(words));
	stack_ends_learn(ends, 7, sp + 800, 0x401234);
	assert_in_range(stack_ends_trim(ends, 7, sp, bytes, sizeof(words)), 808, 1000);
	assert_int_equal(stack_ends_trim(ends, 7, sp, bytes, 804), 804);
	assert_int_equal(stack_ends_trim(ends, 7, sp + 8, bytes, sizeof(words)), sizeof(words));
	assert_int_equal(stack_ends_trim(ends, 7, sp + 4096, bytes, sizeof(words)), sizeof(words));
}

static void buffers_and_threads_follow_the_machine(void **state UNUSED)
{
	const struct perf_options options = { .stacks = true, .stack_bytes = 65528 };
	const struct machine_size large = { 256, 256, 512 * 1024 * MIB };
	const struct machine_size dom0 = { 16, 16, 2048 * MIB }, small = { 2, 2, 8192 * MIB };
	const struct machine_size wide = { 128, 128, 2048 * MIB };
	const struct perf_options waits = { .off_cpu = true };

	/* A tenth of a second in the kernel, and half of one in the feed even if none is trimmed.
	 */
	assert_true(perf_ring_pages(&options, 999, large) * host_page_bytes() >= 100 * 65536);
	assert_true(feed_bytes(&options, 999, large) >= 256 * 500 * 8192);
	assert_true(16 * perf_ring_pages(&options, 999, dom0) * host_page_bytes() <= 128 * MIB);
	assert_true(feed_bytes(&options, 999, dom0) <= 128 * MIB);
	assert_int_equal(switch_ring_pages(&waits, small) * host_page_bytes(), 2 * MIB);
	assert_true(128 * switch_ring_pages(&waits, wide) * host_page_bytes() <= 128 * MIB / 3);
	assert_true(helper_threads(&options, 999, large) >= 8);
	assert_int_equal(helper_threads(&options, 19, large), 0);
	assert_int_equal(helper_threads(&options, 20000, small), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(replaced_jit_functions_are_dropped_and_no_name_changes),
		cmocka_unit_test(mappings_in_any_order_cover_what_they_should),
		cmocka_unit_test(a_map_shrinks_with_its_entries),
		cmocka_unit_test(the_ring_gives_back_a_backlogs_memory_once_that_is_read),
		cmocka_unit_test(a_copy_is_trimmed_only_at_the_word_that_was_seen_there),
		cmocka_unit_test(buffers_and_threads_follow_the_machine),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
