/* A guest's modules and mappings: sound ones are followed, and damaged ones end. */
#include "fake_guest.h"
#include "guest/linux/modules.h"
#include "guest/linux/programs.h"

#define AT(offset) (FAKE_BASE + (offset))
#define HEAD AT(0x10)
#define STAMP AT(0x20)
#define FIRST AT(0x100)
#define SECOND AT(0x300)
#define TEXT UINT64_C(0xffffffffc0010000)
#define USED_BYTES 0x800

static const struct linux_layout layout = {
	.plan.modules_stamp = STAMP,
	.modules = { .known = true,
		     .has_orc = true,
		     .head = HEAD,
		     .state = 0,
		     .list = 8,
		     .name = 24,
		     .text = 80,
		     .text_size = 88,
		     .init_text = 96,
		     .init_text_size = 104,
		     .kallsyms = 112,
		     .orc_count = 120,
		     .orc_addresses = 128,
		     .orc_entries = 136,
		     .symbols = 0,
		     .symbol_count = 8,
		     .strings = 16 },
};

static void put_module(uint64_t at, const char *name, uint64_t text, uint64_t before,
		       uint64_t after)
{
	Elf64_Sym function = { 1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, text + 16, 16 };

	poke(before, at + 8);
	poke(at + 8, after);
	poke(at + 16, before);
	poke_text(at + 24, name);
	poke(at + 80, text);
	poke(at + 88, XEN_PAGE_BYTES);
	poke(at + 112, at + 160);
	poke(at + 160, at + 192);
	poke(at + 168, 1);
	poke(at + 176, at + 224);
	poke_bytes(at + 192, &function, sizeof(function));
	poke_text(at + 225, name);
}

static struct guest_modules two_modules(void)
{
	fake_reset();
	put_module(FIRST, "first", TEXT, HEAD, SECOND + 8);
	put_module(SECOND, "second", TEXT + XEN_PAGE_BYTES, FIRST + 8, HEAD);
	return (struct guest_modules){ .memory = &fake.memory, .layout = &layout };
}

/* Each module's function has the module's name. */
static const char *function_at(struct guest_modules *modules, uint64_t address, uint32_t stamp)
{
	struct guest_snapshot snapshot = { .has_modules_stamp = true,
					   .modules_stamp = stamp,
					   .wants_stack = true };
	const struct guest_module *module =
		guest_modules_find(modules, address + 20, 0, 0, &snapshot);
	struct symbol_def symbol;

	if (!module)
		return "no module";
	return symtab_find(&module->symbols, address + 20, &symbol) ? symbol.name : "no name";
}

static void a_module_does_not_lend_its_names_to_another_in_its_place(UNUSED void **state)
{
	CLEANUP(guest_modules_deinit) struct guest_modules modules = two_modules();

	assert_string_equal(function_at(&modules, TEXT, 0), "first");
	put_module(FIRST, "third", TEXT, HEAD, SECOND + 8);
	poke(STAMP, 4);
	assert_string_equal(function_at(&modules, TEXT, 0), "first");
	assert_string_equal(function_at(&modules, TEXT, 4), "third");
	assert_string_equal(function_at(&modules, TEXT, 2), "no module");
	assert_string_equal(function_at(&modules, TEXT + XEN_PAGE_BYTES, 2), "second");
}

static void a_module_that_came_back_names_nothing_from_while_it_was_away(UNUSED void **state)
{
	CLEANUP(guest_modules_deinit) struct guest_modules modules = two_modules();

	assert_string_equal(function_at(&modules, TEXT, 0), "first");
	poke(STAMP, 8);
	assert_string_equal(function_at(&modules, TEXT, 4), "no module");
	assert_string_equal(function_at(&modules, TEXT, 8), "first");
}

#define SYMBOLS AT(0x1000)
#define STRINGS AT(0x2000)
#define FUNCTION ELF64_ST_INFO(STB_LOCAL, STT_FUNC)

static struct guest_modules with_symbols(const Elf64_Sym symbols[3])
{
	const struct guest_modules modules = two_modules();

	poke_bytes(FIRST + 160, (uint64_t[]){ SYMBOLS, 3, STRINGS }, 24);
	poke_bytes(SYMBOLS, symbols, 3 * sizeof(*symbols));
	poke_bytes(STRINGS, "\0f\0g\0$x", 8);
	return modules;
}

static void modules_have_names_wherever_linux_keeps_their_letters(UNUSED void **state)
{
	/* As add_kallsyms leaves them in Linux 4.20, 5.0 and 5.2. */
	static const Elf64_Sym tables[][3] = {
		{ { .st_info = 'U' },
		  { 1, 't', 0, 1, TEXT, 0x400 },
		  { 3, 'w', 0, 1, TEXT + 0x400, 0x400 } },
		{ { .st_size = 'U' },
		  { 1, FUNCTION, 0, 1, TEXT, 't' },
		  { 3, FUNCTION, 0, 1, TEXT + 0x400, 't' } },
		{ { 0 },
		  { 1, FUNCTION, 0, 1, TEXT, 0x400 },
		  { 3, FUNCTION, 0, 1, TEXT + 0x400, 0x400 } },
	};

	for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
		CLEANUP(guest_modules_deinit)
		struct guest_modules modules = with_symbols(tables[i]);

		assert_string_equal(function_at(&modules, TEXT + 0x300, 0), "f");
		assert_string_equal(function_at(&modules, TEXT + 0x700, 0), "g");
	}
}

static void the_marks_of_arms_assembler_are_no_names(UNUSED void **state)
{
	static const Elf64_Sym table[] = { { 0 },
					   { 1, FUNCTION, 0, 1, TEXT, 0x400 },
					   { 5, STT_NOTYPE, 0, 1, TEXT + 0x400, 0 } };
	CLEANUP(guest_modules_deinit) struct guest_modules modules = with_symbols(table);

	assert_string_equal(function_at(&modules, TEXT, 0), "f");
	assert_string_equal(function_at(&modules, TEXT + 0x400, 0), "no name");
}

static void the_kernels_own_page_table_is_known_by_either_name(UNUSED void **state)
{
	static const char *const names[] = { "init_top_pgt", "init_level4_pgt" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		CLEANUP(kallsyms_deinit) struct kallsyms symbols = { 0 };
		struct linux_layout found;

		assert_ok(kallsyms_add(&symbols, AT(0x3000), 'D', names[i]));
		linux_layout_init(&found, &symbols, &(struct btf){ 0 });
		assert_int_equal(found.plan.kernel_root, AT(0x3000));
	}
}

static const char *module_at_time(struct guest_modules *modules, uint64_t time)
{
	const struct guest_module *module = guest_modules_find(modules, TEXT, time, time, NULL);

	return module ? module->name : "no module";
}

static void without_a_stamp_a_module_must_be_seen_before_and_after(UNUSED void **state)
{
	CLEANUP(guest_modules_deinit) struct guest_modules modules = two_modules();

	guest_modules_poll(&modules);
	assert_string_equal(module_at_time(&modules, monotonic_ns() + 1), "first");

	const uint64_t meanwhile = monotonic_ns() + 1;

	put_module(FIRST, "third", TEXT, HEAD, SECOND + 8);
	poke(STAMP, 4);
	assert_string_equal(module_at_time(&modules, meanwhile), "no module");
	assert_string_equal(module_at_time(&modules, monotonic_ns() + 1), "third");
}

static void cycles_huge_counts_and_endless_names_of_modules_end(UNUSED void **state)
{
	struct guest_modules modules = two_modules();

	poke(SECOND + 8, FIRST + 8);
	assert_string_equal(function_at(&modules, TEXT + XEN_PAGE_BYTES, 0), "second");
	assert_int_equal(modules.list.len, 2);
	guest_modules_deinit(&modules);

	modules = two_modules();
	poke(FIRST + 168, UINT32_MAX);
	poke(FIRST + 120, UINT32_MAX);
	assert_string_equal(function_at(&modules, TEXT, 0), "no name");
	assert_in_range(fake.fetches, 1, 20);
	guest_modules_deinit(&modules);

	modules = two_modules();
	memset(fake.bytes + (FIRST - FAKE_BASE) + 24, 'x', MODULE_NAME_BYTES);
	memset(fake.bytes + (SECOND - FAKE_BASE) + 225, 'x', FAKE_BYTES / 2);
	assert_string_equal(function_at(&modules, TEXT, 0), "no module");
	assert_string_equal(function_at(&modules, TEXT + XEN_PAGE_BYTES, 0), "no name");
	guest_modules_deinit(&modules);
}

static void damaged_modules_cost_few_reads(UNUSED void **state)
{
	uint64_t seed = 3;

	for (int round = 0; round < 2000; round++) {
		CLEANUP(guest_modules_deinit) struct guest_modules modules = two_modules();

		corrupt(&seed, fake.bytes, SECOND - FAKE_BASE + 256);
		function_at(&modules, TEXT, 0);
		function_at(&modules, TEXT + XEN_PAGE_BYTES, 1);
		assert_in_range(fake.fetches, 1, 1000);
	}
}

#define MM AT(0x40)
#define AREA(index) AT(0x100 + 0x80 * (index))
#define FILE_AT AT(0x200)
#define DENTRY(index) AT(0x240 + 0x20 * (index))
#define MOUNT(index) AT(0x300 + 0x20 * (index))
#define BRANCH AT(0x400)
#define LEAF AT(0x500)

static void put_dentry(uint64_t at, uint64_t parent, const char *name)
{
	poke(at, parent);
	poke(at + 8, at + 24);
	poke(at + 16, strlen(name));
	poke_text(at + 24, name);
}

/* Data at 0x1000, and /usr/prog at 0x5000, where /usr is a mount. */
static struct mapping_layout one_process(bool maple)
{
	fake_reset();
	poke(MM, 7);
	poke(MM + 8, 1);
	poke(MM + 24, maple ? BRANCH | 3 << 3 | 6 : AREA(0) + 48);
	for (uint64_t i = 0; i < 2; i++) {
		uint64_t fields[] = {
			0x1000 + 0x4000 * i, 0x2000 + 0x4000 * i, MM, 4 * i, 3, FILE_AT
		};

		poke_bytes(AREA(i), fields, sizeof(fields));
		poke(LEAF + 8 + 16 * i, fields[0] - 1);
		poke(LEAF + 16 + 16 * i, fields[1] - 1);
		poke(LEAF + 128 + 8 + 16 * i, AREA(i));
	}
	poke(AREA(0) + 48 + 8, AREA(1) + 48);
	poke(BRANCH + 8, 0xfff);
	poke(BRANCH + 80 + 8, LEAF | 1 << 3 | 4);

	poke(FILE_AT, DENTRY(3));
	poke(FILE_AT + 8, MOUNT(1));
	put_dentry(DENTRY(0), DENTRY(0), "/");
	put_dentry(DENTRY(1), DENTRY(0), "usr");
	put_dentry(DENTRY(2), DENTRY(2), "/");
	put_dentry(DENTRY(3), DENTRY(2), "prog");
	poke_bytes(MOUNT(0), (uint64_t[]){ DENTRY(0), MOUNT(0), DENTRY(0) }, 24);
	poke_bytes(MOUNT(1), (uint64_t[]){ DENTRY(2), MOUNT(0), DENTRY(1) }, 24);
	return (struct mapping_layout){
		.has_maple_tree = maple,
		.users = 8,
		.flushes = 16,
		.tree = 24,
		.vdso = 32,
		.start_code = 40,
		.lock_stamp = 72,
		.leaf_slots = 128,
		.branch_slots = 80,
		.end = 8,
		.owner = 16,
		.flags = 24,
		.page = 32,
		.file = 40,
		.node = 48,
		.file_mount = 8,
		.file_inode = 16,
		.contents = 24,
		.name = 8,
		.name_length = 16,
		.mount_parent = 8,
		.mount_point = 16,
		.page_bytes = 64,
	};
}

static enum mapping_result find(const struct mapping_layout *at, uint64_t address,
				struct guest_mapping *mapping)
{
	return mapping_find(&fake.memory, at, &(struct guest_snapshot){ .mm = MM, .mm_id = 7 },
			    address, mapping);
}

static void both_kinds_of_tree_lead_to_the_file(UNUSED void **state)
{
	for (int maple = 0; maple <= 1; maple++) {
		struct mapping_layout at = one_process(maple);
		struct guest_mapping mapping, other;
		char room[64];

		require(find(&at, 0x5fff, &mapping) == MAPPING_FOUND);
		assert_int_equal(mapping.offset, 0x3000);
		assert_string_equal(mapping_path(&fake.memory, &at, &mapping, room, sizeof(room)),
				    "/usr/prog");
		assert_null(mapping_path(&fake.memory, &at, &mapping, room, strlen("/usr/prog")));
		assert_int_equal(find(&at, 0x6000, &other), MAPPING_NONE);
		assert_int_equal(find(&at, 0x1000, &other), MAPPING_NONE);

		poke(DENTRY(1), DENTRY(3));
		poke(DENTRY(3), DENTRY(1));
		poke(AREA(1) + 48 + 8, AREA(0) + 48);
		poke(BRANCH + 80 + 8, BRANCH | 3 << 3 | 4);
		assert_int_equal(find(&at, 0x6000, &other), MAPPING_NONE);
		assert_null(mapping_path(&fake.memory, &at, &mapping, room, sizeof(room)));

		poke(MM, 8);
		assert_int_equal(find(&at, 0x5000, &other), MAPPING_GONE);
	}
}

static const char *file_at_count(struct guest_programs *programs, uint64_t flushes)
{
	const struct guest_snapshot snapshot = { .mm = MM, .mm_id = 7, .mm_flushes = flushes };
	struct location location;

	return guest_programs_locate(programs, &(struct program_sample){ .snapshot = &snapshot },
				     0x5000, &location)
		       ? location.image->def.name
		       : "nothing";
}

static void map_library(const char *name, uint64_t inode, uint64_t flushes)
{
	put_dentry(DENTRY(3), DENTRY(2), name);
	poke(FILE_AT + 16, inode);
	poke(MM + 16, flushes);
}

static void a_library_does_not_lend_its_names_to_another_in_its_place(UNUSED void **state)
{
	const struct mapping_layout at = one_process(true);
	CLEANUP(guest_programs_deinit) struct guest_programs programs;

	guest_programs_init(&programs, &fake.memory, &at);
	map_library("old", AT(0x700), 2);
	assert_string_equal(file_at_count(&programs, 1), "[unknown]");
	assert_string_equal(file_at_count(&programs, 2), "old");
	map_library("old", AT(0x700), 9);
	assert_string_equal(file_at_count(&programs, 5), "old");

	/* It was loaded again, and only its stamp shows that. */
	map_library("old", AT(0x700), 11);
	poke(AREA(1) + 72, 1);
	assert_string_equal(file_at_count(&programs, 10), "[unknown]");

	map_library("new", AT(0x740), 13);
	assert_string_equal(file_at_count(&programs, 11), "old");
	assert_string_equal(file_at_count(&programs, 12), "[unknown]");
	assert_string_equal(file_at_count(&programs, 13), "new");

	/* The old one may have been back in between. */
	map_library("new", AT(0x740), 15);
	assert_string_equal(file_at_count(&programs, 14), "[unknown]");
	assert_string_equal(file_at_count(&programs, 15), "new");

	poke(MM + 8, 0);
	assert_string_equal(file_at_count(&programs, 16), "[unknown]");
}

static void damaged_mappings_cost_few_reads(UNUSED void **state)
{
	uint64_t seed = 4;

	for (int round = 0; round < 2000; round++) {
		struct mapping_layout at = one_process(round % 2);
		struct guest_mapping mapping;
		char room[300];

		corrupt(&seed, fake.bytes, USED_BYTES);
		if (find(&at, 0x5000, &mapping) == MAPPING_FOUND) {
			assert_in_range(0x5000, mapping.start, mapping.end - 1);
			mapping_path(&fake.memory, &at, &mapping, room, sizeof(room));
			mapping_file_remains(&fake.memory, &at, &mapping);
		}
		assert_in_range(fake.fetches, 1, 2000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_module_does_not_lend_its_names_to_another_in_its_place),
		cmocka_unit_test(a_module_that_came_back_names_nothing_from_while_it_was_away),
		cmocka_unit_test(modules_have_names_wherever_linux_keeps_their_letters),
		cmocka_unit_test(the_marks_of_arms_assembler_are_no_names),
		cmocka_unit_test(the_kernels_own_page_table_is_known_by_either_name),
		cmocka_unit_test(without_a_stamp_a_module_must_be_seen_before_and_after),
		cmocka_unit_test(cycles_huge_counts_and_endless_names_of_modules_end),
		cmocka_unit_test(damaged_modules_cost_few_reads),
		cmocka_unit_test(both_kinds_of_tree_lead_to_the_file),
		cmocka_unit_test(a_library_does_not_lend_its_names_to_another_in_its_place),
		cmocka_unit_test(damaged_mappings_cost_few_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
