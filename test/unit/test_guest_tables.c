/* A guest's kallsyms and BTF, and lists of symbols: sound ones are read, and damaged ones end. */
#include "fake_guest.h"
#include "fake_kallsyms.h"
#include "guest/check.h"
#include "guest/image_file.h"
#include "guest/linux/kernel.h"

static void kallsyms_of_each_release_is_decoded(UNUSED void **state)
{
	for (enum release release = LINUX_3_10; release <= LINUX_7_0; release++) {
		CLEANUP(kallsyms_deinit) struct kallsyms table = { 0 };
		AUTO_BUFFER struct buffer bytes = { 0 };
		char name[400];

		build_table(&bytes, release);
		require(kallsyms_decode(&table, cursor_over(bytes.data, bytes.len), TABLE_AT));
		assert_int_equal(table.symbols.len, SYMBOLS);
		for (uint32_t i = 0; i < SYMBOLS; i++) {
			symbol_name(i, name, sizeof(name));
			assert_string_equal(table.names.data + table.symbols.data[i].name, name);
			assert_int_equal(table.symbols.data[i].address, symbol_address(release, i));
		}
	}
}

static void damaged_kallsyms_is_refused_or_stays_in_order(UNUSED void **state)
{
	skip_if(is_emulated(), "it would take too long");

	uint64_t seed = 1;
	size_t refused = 0;

	for (uint32_t round = 0; round < 500; round++) {
		CLEANUP(kallsyms_deinit) struct kallsyms table = { 0 };
		CLEANUP(symtab_deinit) struct symtab functions = { 0 };
		AUTO_BUFFER struct buffer sound = { 0 };

		build_table(&sound, round % (LINUX_7_0 + 1));

		size_t size =
			round % 7 ? sound.len : 16 + random_below(&seed, (uint32_t)sound.len - 16);
		AUTO_FREE uint8_t *bytes = malloc(size);

		require(bytes);
		corrupt(&seed, memcpy(bytes, sound.data, size), size);
		refused += !kallsyms_decode(&table, cursor_over(bytes, size), TABLE_AT);
		assert_ok(kallsyms_functions(&table, &functions));
		for (size_t i = 1; i < table.symbols.len; i++)
			assert_true(table.symbols.data[i - 1].address <=
				    table.symbols.data[i].address);
	}
	assert_in_range(refused, 250, 499);
}

static void a_kernel_without_btf_has_names_and_says_what_it_lacks(UNUSED void **state)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct linux_kernel *kernel;
	bool saw_linux;
	struct symbol_def symbol;

	fake_reset();
	assert_ok(linux_kernel_create(&fake.memory, &kernel, &saw_linux));
	assert_true(!kernel && !saw_linux);
	assert_in_range(fake.fetches, 1, 64);

	build_table(&bytes, LINUX_5_10);
	poke_bytes(TABLE_AT, bytes.data, bytes.len);
	poke_text(TABLE_AT - 512, "Linux version 5.10.0\033[2J (someone@somewhere)");
	assert_ok(linux_kernel_create(&fake.memory, &kernel, &saw_linux));
	require(symtab_find(&kernel->functions, FAKE_BASE + 85, &symbol));
	assert_string_equal(symbol.name, "f5");
	assert_string_equal(kernel->release, "5.10.0");
	assert_contains(linux_kernel_lacks(kernel), "CONFIG_DEBUG_INFO_BTF");
	assert_false(kernel->layout.plan.has_tasks);

	assert_false(linux_kernel_was_replaced(kernel));
	poke_text(TABLE_AT - 512, "Linux version 6.1.0");
	assert_true(linux_kernel_was_replaced(kernel));
	linux_kernel_destroy(kernel);
}

#define INFO(kind, items) ((kind) << 24 | (items))

enum {
	NAME_TASK = 1,
	NAME_PID = 6,
	NAME_LOOP = 10,
	NAME_INNER = 15
};

/* clang-format off */
static const struct {
	uint32_t header[6];
	uint32_t types[45];
	char strings[24];
} sound_btf = {
	{ 0x0001eb9f, 24, 0, sizeof(sound_btf.types), sizeof(sound_btf.types), 24 },
	{
		/* 1: int */
		0, INFO(1, 0), 4, 32,
		/* 2: struct { int pid; }, at byte 4 */
		0, INFO(4, 1), 8, NAME_PID, 1, 32,
		/* 3: const of 2 */
		0, INFO(10, 0), 2,
		/* 4: struct task, with 2 unnamed at byte 16 and 3 as inner at byte 32 */
		NAME_TASK, INFO(4, 2), 40, 0, 2, 128, NAME_INNER, 3, 256,
		/* 5: struct loop, which holds itself three times, and a typedef of itself */
		NAME_LOOP, INFO(4, 4), 8, 0, 5, 0, 0, 5, 0, 0, 5, 0, 0, 6, 0,
		0, INFO(8, 0), 6,
		/* 7: enum { inner = 4 } */
		0, INFO(6, 1), 4, NAME_INNER, 4,
	},
	"\0task\0pid\0loop\0inner",
};

/* clang-format on */

static void btf_gives_offsets_and_survives_cycles(UNUSED void **state)
{
	CLEANUP(btf_deinit) struct btf btf;
	uint32_t value;

	require(btf_init(&btf, cursor_over(&sound_btf, sizeof(sound_btf))));
	assert_true(btf_offset(&btf, "task.pid", &value) && value == 20);
	assert_true(btf_offset(&btf, "task.inner.pid", &value) && value == 36);
	assert_true(btf_size(&btf, "task", &value) && value == 40);
	assert_true(btf_constant(&btf, "inner", &value) && value == 4);
	assert_false(btf_offset(&btf, "task.pi", &value));
	assert_false(btf_offset(&btf, "loop.pid", &value));
}

/* The same types, and one of a kind that is yet to come, with more items than 16 bits count. */
static void btf_with_a_layout_section_is_read_in_either_order(UNUSED void **state)
{
	const uint32_t kind = 40, items = 70000, layout_bytes = 4 * (kind + 1);
	const uint32_t types_bytes = 12 + 4 + 4 * items + sizeof(sound_btf.types);
	const uint32_t strings_bytes = sizeof(sound_btf.strings);

	for (int strings_last = 0; strings_last <= 1; strings_last++) {
		const uint32_t header[] = { 0x0001eb9f,
					    32,
					    0,
					    types_bytes,
					    types_bytes + (strings_last ? layout_bytes : 0),
					    strings_bytes,
					    types_bytes + (strings_last ? 0 : strings_bytes),
					    layout_bytes };
		AUTO_BUFFER struct buffer bytes = { 0 };
		CLEANUP(btf_deinit) struct btf btf;
		uint32_t value;

		buffer_append(&bytes, header, sizeof(header));
		buffer_append(&bytes, sound_btf.types, sizeof(sound_btf.types));
		buffer_append(&bytes, (uint32_t[]){ 0, INFO(kind, items), 0, 0 }, 16);
		for (uint32_t i = 0; i < items; i++)
			put(&bytes, UINT32_MAX, 4);
		buffer_append(&bytes, sound_btf.strings, strings_last ? 0 : strings_bytes);
		for (uint32_t i = 0; i <= kind; i++)
			put(&bytes, i == kind ? 0x0404 : 0, 4);
		buffer_append(&bytes, sound_btf.strings, strings_last ? strings_bytes : 0);

		assert_int_equal(btf_length(cursor_over(bytes.data, sizeof(header))), bytes.len);
		assert_false(btf_init(&btf, cursor_over(bytes.data, bytes.len - 1)));
		require(btf_init(&btf, cursor_over(bytes.data, bytes.len)));
		assert_int_equal(btf.places.len, 8);
		assert_true(btf_offset(&btf, "task.inner.pid", &value) && value == 36);
	}
}

static void btf_of_nothing_but_structures_is_refused(UNUSED void **state)
{
	for (uint32_t count = 1U << 17; count <= (1U << 17) + 1; count++) {
		const uint32_t header[] = { 0x0001eb9f, 24, 0, 12 * count, 12 * count, 3 };
		const uint32_t structure[] = { 1, INFO(4, 0), 0 };
		AUTO_BUFFER struct buffer bytes = { 0 };
		CLEANUP(btf_deinit) struct btf btf;

		buffer_append(&bytes, header, sizeof(header));
		for (uint32_t i = 0; i < count; i++)
			buffer_append(&bytes, structure, sizeof(structure));
		buffer_append(&bytes, "\0a", 3);
		assert_int_equal(btf_init(&btf, cursor_over(bytes.data, bytes.len)),
				 count == 1U << 17);
	}
}

static void damaged_btf_is_refused_or_searched_within_bounds(UNUSED void **state)
{
	skip_if(is_emulated(), "it would take too long");

	uint64_t seed = 2;
	size_t refused = 0;

	for (uint32_t round = 0; round < 3000; round++) {
		AUTO_FREE void *bytes = malloc(sizeof(sound_btf));
		CLEANUP(btf_deinit) struct btf btf = { 0 };
		uint32_t value;

		require(bytes);
		corrupt(&seed, memcpy(bytes, &sound_btf, sizeof(sound_btf)), sizeof(sound_btf));
		if (!btf_init(&btf, cursor_over(bytes, sizeof(sound_btf)))) {
			refused++;
			continue;
		}
		btf_offset(&btf, "task.inner.pid", &value);
		btf_constant(&btf, "inner", &value);
		assert_false(btf_offset(&btf, "loop.absent", &value));
		assert_false(btf_variable(&btf, "absent", &value));
	}
	assert_in_range(refused, 500, 2900);
}

static struct error *open_text(struct kernel_file *file, const char *text)
{
	static struct scratch_file scratch;

	scratch = scratch_file_create();
	require(write(scratch.fd, text, strlen(text)) == (ssize_t)strlen(text));
	kernel_file_deinit(file);

	struct error *error = guest_image_open(file, NULL, scratch.path);

	close(scratch.fd);
	return error;
}

static void lists_are_read_as_editors_leave_them(UNUSED void **state)
{
	CLEANUP(kernel_file_deinit) struct kernel_file file = { 0 };
	struct symbol_def symbol;

	assert_ok(open_text(&file, "\xef\xbb\xbf"
				   "FFFFFFFFB5000000 T _stext\r\n\r\n"
				   "  ffffffffb5000010\tt  work \r\n"
				   "ffffffffb5000020 t in_module\t[module]\n"
				   "ffffffffb5000030 T _etext"));
	require(is_symbol_list(&file) && symtab_find(&file.symbols, FAKE_BASE + 0x2f, &symbol));
	assert_string_equal(symbol.name, "work");
	assert_false(symtab_find(&file.symbols, FAKE_BASE + 0x30, &symbol));

	assert_refused(open_text(&file, ""), "not an ELF file");
	assert_refused(open_text(&file, "ffffffffffffffff B The real System.map is elsewhere\n"),
		       "_stext");
	assert_refused(open_text(&file, "0000000000000000 T _stext\n"), "as root");
	assert_refused(open_text(&file, "ffffffffb5000000 T _stext\n"), "whole list");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kallsyms_of_each_release_is_decoded),
		cmocka_unit_test(damaged_kallsyms_is_refused_or_stays_in_order),
		cmocka_unit_test(a_kernel_without_btf_has_names_and_says_what_it_lacks),
		cmocka_unit_test(btf_gives_offsets_and_survives_cycles),
		cmocka_unit_test(btf_with_a_layout_section_is_read_in_either_order),
		cmocka_unit_test(btf_of_nothing_but_structures_is_refused),
		cmocka_unit_test(damaged_btf_is_refused_or_searched_within_bounds),
		cmocka_unit_test(lists_are_read_as_editors_leave_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
