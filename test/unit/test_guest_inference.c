/* What is found of a kernel without BTF or data symbols, laid out as its releases do it. */
#include "fake_linux.h"
#include "guest/linux/exports.h"
#include "guest/linux/inference.h"

#define SCHEDULE AT(0x100)
#define PRINT_MODULES AT(0x200)
#define TEXT_END AT(0x20000)
#define NAMES AT(0x21000)
#define TABLE AT(0x22000)
#define MODULES AT(0x23000)
#define INIT_TASK AT(0x24000)
#define INIT_TEXT AT(0xf0000)
#define CURRENT_TASK 0x10e80

static struct kallsyms functions_only(void)
{
	fake_reset();
	return fake_symbols((const struct fake_symbol[]){ { AT(0), "_stext" },
							  { SCHEDULE, "schedule" },
							  { PRINT_MODULES, "print_modules" },
							  { AT(0x280), "next" },
							  { TEXT_END, "_etext" },
							  { INIT_TEXT, "_sinittext" },
							  { INIT_TEXT + 0x1000, "_einittext" },
							  { 0 } });
}

static void exports_of_each_release_give_variables(UNUSED void **state)
{
	static const struct fake_symbol exports[] = { { CURRENT_TASK, "current_task" },
						      { INIT_TASK, "init_task" },
						      { SCHEDULE, "schedule" },
						      { AT(0x280), "schedule_timeout" },
						      { AT(0x25000), "vmemmap_base" } };

	for (uint64_t size = 8; size <= 16; size += 4) {
		CLEANUP(kallsyms_deinit) struct kallsyms symbols = functions_only();
		CLEANUP(kernel_copy_deinit) struct kernel_copy copy = kernel_copy_of(&fake.memory);
		const size_t before = symbols.symbols.len;

		/* Other tables point to the function too. */
		poke(TABLE - 256, SCHEDULE);
		poke_u32(TABLE - 128, SCHEDULE - (TABLE - 128));
		for (size_t i = 0; i < ARRAY_LEN(exports); i++) {
			const uint64_t entry = TABLE + size * i, name = NAMES + 32 * i;

			poke_text(name, exports[i].name);
			if (size == 16) {
				poke(entry, exports[i].address);
				poke(entry + 8, name);
			} else {
				poke_u32(entry, exports[i].address - entry);
				poke_u32(entry + 4, name - (entry + 4));
			}
		}
		copy.address = FAKE_BASE;
		assert_ok(kernel_copy_finish(&copy));
		assert_ok(exports_add(&symbols, &copy, kallsyms_text(&symbols)));
		assert_int_equal(symbols.symbols.len, before + 3);
		assert_int_equal(kallsyms_address(&symbols, "current_task"), CURRENT_TASK);
		assert_int_equal(kallsyms_address(&symbols, "init_task"), INIT_TASK);
		assert_int_equal(kallsyms_address(&symbols, "vmemmap_base"), AT(0x25000));
	}
}

static void put_sorted(uint64_t table, size_t count, size_t in_init)
{
	for (uint64_t i = 0; i < count; i++)
		poke_u32(table + 4 * i,
			 (i < count - in_init ? AT(8 * i) : INIT_TEXT + i) - (table + 4 * i));
}

static void the_orc_table_is_found_by_its_shape(UNUSED void **state)
{
	CLEANUP(kallsyms_deinit) struct kallsyms symbols = functions_only();
	const struct text_ranges text = kallsyms_text(&symbols);
	const struct cursor bytes = cursor_over(fake.bytes, FAKE_BYTES);
	uint64_t found;

	put_sorted(AT(0x30000), 1000, 10);
	/* One that ends early would put the entries in the wrong place. */
	put_sorted(AT(0x40000), 9000, 0);
	assert_int_equal(orc_table_search(bytes, FAKE_BASE, &text, &found), 0);
	put_sorted(AT(0x50004), 8000, 100);
	assert_int_equal(orc_table_search(bytes, FAKE_BASE, &text, &found), 8000);
	assert_int_equal(found, AT(0x50004));
}

/* In the order of Linux 3.10. The list of children leads to the same tasks. */
static void put_task(uint64_t task, uint32_t pid, const char *comm, uint64_t stack, uint64_t next)
{
	poke(task + 8, stack);
	poke(task + 0x430, next + 0x430);
	poke(task + 0x4a4, pair_key(pid, pid));
	poke(task + 0x4c8, next + 0x4d8);
	poke(task + 0x4d8, next + 0x4d8);
	poke_text(task + 0x678, comm);
	poke(task + 0x6c8, stack + 0x4000); /* thread.sp0 */
}

static struct guest_plan inferred_plan(const struct kallsyms *symbols)
{
	struct guest_plan plan = { 0 };

	guest_memory_forget(&fake.memory);
	infer_tasks(&plan, &fake.memory, symbols);
	return plan;
}

static void tasks_are_inferred_unless_there_is_doubt(UNUSED void **state)
{
	skip_unless_x86("this kernel keeps its current task as x86's does");

	CLEANUP(kallsyms_deinit) struct kallsyms symbols = functions_only();
	const uint64_t init = AT(0x26000), kthreadd = AT(0x28000);

	assert_ok(kallsyms_add(&symbols, CURRENT_TASK, 'A', "current_task"));
	assert_ok(kallsyms_add(&symbols, INIT_TASK, 'D', "init_task"));
	put_task(INIT_TASK, 0, "swapper/0", AT(0x30000), init);
	assert_false(inferred_plan(&symbols).has_tasks);
	put_task(init, 1, "systemd", UINT64_C(0xffff88003d8b0000), kthreadd);
	put_task(kthreadd, 2, "kthreadd", UINT64_C(0xffff88003d8b4000), INIT_TASK);

	const struct guest_plan plan = inferred_plan(&symbols);

	assert_true(plan.has_tasks);
	assert_int_equal(plan.current_task, CURRENT_TASK);
	assert_int_equal(plan.stack, 8);
	assert_int_equal(plan.tid, 0x4a4);
	assert_int_equal(plan.pid, 0x4a8);
	assert_int_equal(plan.comm, 0x678);

	/* Something else that could be a stack. */
	poke(init + 0x6c8, UINT64_C(0xffff88003d900000));
	assert_false(inferred_plan(&symbols).has_tasks);
	poke(init + 0x6c8, UINT64_C(0xffff88003d8b4000));
	assert_true(inferred_plan(&symbols).has_tasks);

	poke(init + 0x100, pair_key(1, 1));
	poke(kthreadd + 0x100, pair_key(2, 2));
	assert_false(inferred_plan(&symbols).has_tasks);
}

static void the_list_of_modules_is_the_one_that_print_modules_uses(UNUSED void **state)
{
	CLEANUP(kallsyms_deinit) struct kallsyms symbols = functions_only();
	CLEANUP(symtab_deinit) struct symtab functions = { 0 };

	assert_ok(kallsyms_functions(&symbols, &functions));
	poke(MODULES, MODULES);
	poke(MODULES + 8, MODULES);
	poke(MODULES + 16, MODULES + 16);
	poke(MODULES + 24, MODULES + 16);
	poke_u32(PRINT_MODULES + 3, NAMES);
	poke_u32(PRINT_MODULES + 13, MODULES - (PRINT_MODULES + 17));
	poke_u32(PRINT_MODULES + 33, MODULES);
	assert_int_equal(infer_module_list(&fake.memory, &symbols, &functions), MODULES);

	poke_u32(PRINT_MODULES + 43, MODULES + 16);
	guest_memory_forget(&fake.memory);
	assert_int_equal(infer_module_list(&fake.memory, &symbols, &functions), 0);
}

#define BLOCK AT(0x40000)
#define MODULE (BLOCK + 0x1000)
#define SYMBOLS (BLOCK + 0x2000)

static void put_module(bool is_3_10)
{
	const Elf64_Sym function = { 1, 't', 0, 1, BLOCK + 16, 16 };
	const uint64_t names = SYMBOLS + 2 * sizeof(function);
	/* From module_init or core_layout on, and from symtab or arch on. */
	const uint64_t old_block[] = { 0, BLOCK, pair_key(0x3000, 0), pair_key(0x1000, 0) };
	const uint64_t new_block[] = { 0, BLOCK, pair_key(0x1000, 0x3000), 0x1000 };
	const uint64_t old_tables[] = { SYMBOLS, SYMBOLS, pair_key(2, 2), names, names, 0, 0 };
	const uint64_t new_tables[] = { 10, BLOCK + 0x1800, BLOCK + 0x1828, MODULE + 0x220, SYMBOLS,
					2,  names };

	fake_reset();
	poke_bytes(MODULES, (uint64_t[]){ MODULE + 8, MODULE + 8 }, 16);
	poke_bytes(MODULE + 8, (uint64_t[]){ MODULES, MODULES }, 16);
	poke_text(MODULE + 24, "xfs");
	poke_bytes(MODULE + 0x158, is_3_10 ? old_block : new_block, sizeof(old_block));
	poke_bytes(MODULE + 0x200, is_3_10 ? old_tables : new_tables, sizeof(old_tables));
	poke_bytes(SYMBOLS + sizeof(function), &function, sizeof(function));
	poke_text(names + 1, "xfs_read");
}

static void a_module_shows_where_modules_keep_their_code_and_symbols(UNUSED void **state)
{
	for (int is_3_10 = 0; is_3_10 <= 1; is_3_10++) {
		struct linux_layout layout = { .modules.head = MODULES };
		CLEANUP(guest_modules_deinit)
		struct guest_modules modules = { .memory = &fake.memory, .layout = &layout };
		struct symbol_def symbol;

		put_module(is_3_10);
		infer_modules(&layout.modules, &fake.memory);
		guest_modules_poll(&modules);
		assert_int_equal(layout.modules.has_orc, !is_3_10);

		uint64_t now = monotonic_ns() + 1;
		const struct guest_module *module =
			guest_modules_find(&modules, BLOCK + 20, now, now, NULL);

		require(module && symtab_find(&module->symbols, BLOCK + 20, &symbol));
		assert_string_equal(module->name, "xfs");
		assert_string_equal(symbol.name, "xfs_read");
		assert_int_equal(module->text.end, BLOCK + 0x1000);

		/* It is unloaded, and its memory stays as it was. */
		poke_bytes(MODULES, (uint64_t[]){ MODULES, MODULES }, 16);
		now = monotonic_ns() + 1;
		assert_null(guest_modules_find(&modules, BLOCK + 20, now, now, NULL));
	}
}

static void damaged_modules_are_refused_or_read_within_bounds(UNUSED void **state)
{
	uint64_t seed = 11;
	size_t known = 0;

	for (int round = 0; round < 300; round++) {
		struct module_layout at = { .head = MODULES };

		put_module(round % 2);
		corrupt(&seed, fake.bytes + (MODULE + 0x150 - FAKE_BASE), 0x100);
		infer_modules(&at, &fake.memory);
		known += at.known;
	}
	assert_in_range(known, 1, 299);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exports_of_each_release_give_variables),
		cmocka_unit_test(the_orc_table_is_found_by_its_shape),
		cmocka_unit_test(tasks_are_inferred_unless_there_is_doubt),
		cmocka_unit_test(the_list_of_modules_is_the_one_that_print_modules_uses),
		cmocka_unit_test(a_module_shows_where_modules_keep_their_code_and_symbols),
		cmocka_unit_test(damaged_modules_are_refused_or_read_within_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
