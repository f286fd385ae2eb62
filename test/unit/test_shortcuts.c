/* Each shortcut gives the answer of the plain way that it stands for. */
#include <xprof/arch/x86_64.h>
#include <xprof/base/buffer.h>
#include <xprof/base/cursor.h>
#include <xprof/base/forks.h>

#include "stream/recording/stack_table.h"
#include "symbolize/unwind/quick.h"
#include "testing.h"

#define STACK_WORDS 24
#define STACK_ADDRESS 0x7000

static void varints_of_each_size_are_read_up_to_the_last_byte(void **state UNUSED)
{
	for (unsigned int bits = 0; bits < 64; bits++) {
		for (size_t after = 0; after < 5; after++) {
			uint64_t value = UINT64_C(0xd5b3c9a7e1f28d6b) >> bits;
			AUTO_BUFFER struct buffer bytes = { 0 };

			buffer_varint(&bytes, value);
			if (!bytes.data)
				abort();

			struct cursor cut = cursor_over(bytes.data, bytes.len - 1);

			assert_true(!cursor_varint(&cut) && cut.failed);
			buffer_append(&bytes, "\x7f\xff\x01\x80", after);

			struct cursor whole = cursor_over(bytes.data, bytes.len);

			assert_int_equal(cursor_varint(&whole), value);
			assert_int_equal(whole.left, after);
		}
	}
}

static void forks_find_what_a_map_of_every_node_does(void **state UNUSED)
{
	CLEANUP(map_deinit) struct map forks = { 0 };
	CLEANUP(map_deinit) struct map every = { 0 };
	VEC(struct stack_def) nodes = { 0 };
	uint64_t seed = 1;

	for (uint32_t step = 0, parent = 0; step < 100000; step++) {
		uint32_t label = random_below(&seed, 4);
		const void *next = parent < nodes.len ? &nodes.data[parent] : NULL;
		uint32_t id = forks_find(&forks, next, parent, label);

		assert_int_equal(id, map_get(&every, pair_key(parent, label)));
		if (!id) {
			id = (uint32_t)nodes.len + 1;
			assert_true(vec_push(&nodes, (struct stack_def){ parent, label }) &&
				    forks_add(&forks, id, parent, label) &&
				    map_put(&every, pair_key(parent, label), id));
		}
		parent = random_below(&seed, 10) ? id : 0;
	}
	assert_true(forks.len < every.len / 4);
	vec_deinit(&nodes);
}

static void stacks_that_share_callers_are_interned_whole(void **state UNUSED)
{
	enum {
		DEPTH = 2 * RECENT_DEPTH,
		BATCH = 4
	};
	CLEANUP(stack_table_deinit) struct stack_table table = { 0 };
	uint32_t stack[DEPTH] = { 0 }, copies[BATCH][DEPTH];
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		struct stack_search searches[BATCH];
		uint32_t inner[BATCH];

		for (size_t i = 0; i < BATCH; i++) {
			stack[random_below(&seed, DEPTH)] = random_below(&seed, 2);
			memcpy(copies[i], stack, sizeof(stack));
			inner[i] = random_below(&seed, DEPTH + 1);
			searches[i] = (struct stack_search){ .count = DEPTH - inner[i],
							     .frames = copies[i] + inner[i] };
		}
		stack_table_intern(&table, searches, BATCH);
		for (size_t i = 0; i < BATCH; i++) {
			uint32_t node = searches[i].node;

			for (size_t at = inner[i]; at < DEPTH; at++) {
				require(node && table.nodes.data[node - 1].frame == copies[i][at]);
				node = table.nodes.data[node - 1].caller;
			}
			assert_int_equal(node, 0);
		}
	}
}

/* Mostly such as compilers make, with some of every flaw. */
static struct cfi_rule random_rule(uint64_t *seed)
{
	static const uint8_t numbers[] = { 3, 6, 16 }; /* rbx, rbp and the address */
	struct cfi_rule rule = { .cfa_register = (uint8_t)(5 + random_below(seed, 3)),
				 .cfa_offset = 4 * (int32_t)random_below(seed, 2 * STACK_WORDS) - 8,
				 .is_outermost = !random_below(seed, 50),
				 .is_signal_frame = !random_below(seed, 50) };

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
		bool is_usual = numbers[i] == 16 && random_below(seed, 8);

		if (is_usual || random_below(seed, 2))
			rule.saved[rule.saved_count++] = (struct saved_register){
				is_usual ? -8 : 8 - 4 * (int32_t)random_below(seed, 16), numbers[i]
			};
	}
	return rule;
}

static void a_quick_rule_steps_as_its_whole_rule_does(void **state UNUSED)
{
	size_t results[UNWIND_LOST + 1] = { 0 };
	uint64_t seed = 1, stack[STACK_WORDS];

	for (int i = 0; i < 100000; i++) {
		struct stack_copy copy = {
			.machine = EM_X86_64,
			.word_size = 8,
			.ranges[STACK_OF_PROGRAM] = { STACK_ADDRESS,
						      random_below(&seed, sizeof(stack) + 1), 0 },
			.borrowed = (const uint8_t *)stack
		};
		struct cfi_rule rule = random_rule(&seed);
		struct quick_rule quick = quick_rule_of(&rule, arch_by_elf_machine(EM_X86_64));
		struct unwinder whole, quickly;

		if (quick.kind == QUICK_UNFIT)
			continue;
		for (size_t word = 0; word < STACK_WORDS; word++)
			stack[word] = random_below(&seed, 100) * GOLDEN_RATIO;
		copy.registers[X86_64_SP] = STACK_ADDRESS;
		copy.registers[X86_64_BP] =
			STACK_ADDRESS + 4 * random_below(&seed, STACK_WORDS) - 16;
		unwinder_init(&whole, &copy, false);
		whole.sp += 8 * random_below(&seed, 3);
		quickly = whole;

		enum unwind_result result = unwind_by_cfi(&whole, &rule);

		assert_int_equal(unwind_by_quick_rule(&quickly, quick), result);
		results[result]++;
		if (result != UNWIND_CALLER)
			continue;
		assert_int_equal(unwinder_address(&quickly), unwinder_address(&whole));
		assert_int_equal(quickly.sp, whole.sp);
		assert_int_equal(quickly.fp, whole.fp);
	}
	for (size_t i = 0; i < ARRAY_LEN(results); i++)
		assert_true(results[i] > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(varints_of_each_size_are_read_up_to_the_last_byte),
		cmocka_unit_test(forks_find_what_a_map_of_every_node_does),
		cmocka_unit_test(stacks_that_share_callers_are_interned_whole),
		cmocka_unit_test(a_quick_rule_steps_as_its_whole_rule_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
