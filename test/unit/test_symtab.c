#include <stdio.h>
#include <string.h>

#include "symbolize/symtab.h"
#include "testing.h"

static void add(struct symtab *table, const char *name, uint64_t start, uint64_t end, bool sized,
		enum binding binding)
{
	struct symtab_entry entry = {
		.start = start, .end = end, .binding = (uint8_t)binding, .sized = sized
	};

	assert_null(symtab_add(table, entry, name, strlen(name)));
}

static const char *name_at(const struct symtab *table, uint64_t address)
{
	struct symbol_def symbol;

	return symtab_find(table, address, &symbol) ? symbol.name : "";
}

static void a_gap_has_no_name(void **state UNUSED)
{
	CLEANUP(symtab_deinit) struct symtab table = { 0 };

	add(&table, "second", 0x200, 0x210, true, BINDING_GLOBAL);
	add(&table, "first", 0x100, 0x110, true, BINDING_GLOBAL);
	add(&table, "_init", 0x10, 0x30, false, BINDING_GLOBAL);
	symtab_finish(&table, false);

	assert_string_equal(name_at(&table, 0xf), "");
	assert_string_equal(name_at(&table, 0x2f), "_init");
	assert_string_equal(name_at(&table, 0x30), "");
	assert_string_equal(name_at(&table, 0x10f), "first");
	assert_string_equal(name_at(&table, 0x110), "");
	assert_string_equal(name_at(&table, 0x200), "second");
	assert_string_equal(name_at(&table, 0x210), "");
}

static void labels_and_nested_functions(void **state UNUSED)
{
	for (int labels_divide = 0; labels_divide < 2; labels_divide++) {
		CLEANUP(symtab_deinit) struct symtab table = { 0 };

		add(&table, "outer", 0x100, 0x200, true, BINDING_GLOBAL);
		add(&table, "inner", 0x110, 0x120, true, BINDING_LOCAL);
		add(&table, "label", 0x180, 0x1000, false, BINDING_LOCAL);
		add(&table, "next", 0x200, 0x1000, false, BINDING_LOCAL);
		symtab_finish(&table, labels_divide);

		assert_string_equal(name_at(&table, 0x118), "inner");
		assert_string_equal(name_at(&table, 0x120), "outer");
		assert_string_equal(name_at(&table, 0x190), labels_divide ? "label" : "outer");
		assert_string_equal(name_at(&table, 0x200), "next");
	}
}

static void the_best_alias_is_kept(void **state UNUSED)
{
	CLEANUP(symtab_deinit) struct symtab table = { 0 };

	add(&table, "_stextentry", 0x100, UINT64_MAX, false, BINDING_GLOBAL);
	add(&table, "restore_all_guest", 0x100, UINT64_MAX, false, BINDING_LOCAL);
	add(&table, "__sched_text_start", 0x200, UINT64_MAX, false, BINDING_GLOBAL);
	add(&table, "__schedule", 0x200, UINT64_MAX, false, BINDING_LOCAL);
	add(&table, "__libc_malloc", 0x300, 0x310, true, BINDING_GLOBAL);
	add(&table, "malloc", 0x300, 0x310, true, BINDING_GLOBAL);
	symtab_finish(&table, true);

	assert_string_equal(name_at(&table, 0x1ff), "restore_all_guest");
	assert_string_equal(name_at(&table, 0x200), "__schedule");
	assert_string_equal(name_at(&table, 0x300), "malloc");
}

/* As kallsyms lists them: a capital for a global name, and W for a weak one. */
static void assert_named(const char *expected, const char *symbols)
{
	CLEANUP(symtab_deinit) struct symtab table = { 0 };
	char kind, name[64];

	for (int used; sscanf(symbols, " %c:%63s%n", &kind, name, &used) == 2; symbols += used)
		add(&table, name, 0x100, UINT64_MAX, false,
		    kind == 'T'	  ? BINDING_GLOBAL
		    : kind == 't' ? BINDING_LOCAL
				  : BINDING_WEAK);
	symtab_finish(&table, true);
	assert_string_equal(name_at(&table, 0x100), expected);
	assert_true(symtab_may_start(&table, 0x100, name));
}

static void aliases_have_one_name_and_folded_functions_all(void **state UNUSED)
{
	assert_named("__x64_sys_getpid",
		     "t:__do_sys_getpid T:__ia32_sys_getpid T:__x64_sys_getpid");
	assert_named("calloc", "T:__libc_calloc W:calloc t:__GI___libc_calloc");
	assert_named("lseek", "W:lseek64 W:lseek t:__lseek");
	assert_named("__vdso_time", "W:time T:__vdso_time");
	assert_named("work", "t:work.localalias T:work");
	assert_named("loop_init", "T:init_module t:loop_init");
	assert_named("_ZN1AC1Ev", "T:_ZN1AC2Ev T:_ZN1AC1Ev");
	assert_named("_ZN1AD1Ev", "W:_ZN1AD2Ev W:_ZN1AD1Ev");
	assert_named("_ZN1A2C1Ev | _ZN1A2C2Ev", "T:_ZN1A2C2Ev T:_ZN1A2C1Ev");
	assert_named("_ZN1AC1Ev | _ZN1BC1Ev", "W:_ZN1BC2Ev W:_ZN1BC1Ev W:_ZN1AC1Ev W:_ZN1AC2Ev");
	assert_named("_ZN4a..b1f17h0123456789abcdefE",
		     "t:_ZN4a..b1f17hfedcba9876543210E t:_ZN4a..b1f17h0123456789abcdefE");
	assert_named("enter | leave", "t:leave t:enter T:__noinstr_text_start");
	assert_named("helper | open", "T:open t:helper T:open64");
}

static void only_the_linkers_marks_are_left_out(void **state UNUSED)
{
	assert_named("f", "t:f t:_text t:__pi__text t:_stext t:_etext t:_sinittext t:_einittext");
	assert_named("f", "t:f t:_stextentry t:__a_start t:__a_b_begin t:___end");
	assert_named("__end | __g_ends | _h_end | _texts | f_start",
		     "t:__end t:__g_ends t:_h_end t:_texts t:f_start");
}

static void each_other_name_is_listed_once(void **state UNUSED)
{
	static const char *const names[] = { "ab", "__ab", "a", "__a", "__ab", "a", "__a_end" };
	CLEANUP(symtab_deinit) struct symtab table = { 0 };
	struct symbol_def symbol;

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		add(&table, names[i], 0x100, UINT64_MAX, false, BINDING_LOCAL);
	symtab_finish(&table, true);
	require(symtab_find(&table, 0x100, &symbol) && symbol.aliases);
	assert_string_equal(symbol.name, "a | ab");
	assert_string_equal(symbol.aliases, "__ab | __a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gap_has_no_name),
		cmocka_unit_test(labels_and_nested_functions),
		cmocka_unit_test(the_best_alias_is_kept),
		cmocka_unit_test(aliases_have_one_name_and_folded_functions_all),
		cmocka_unit_test(only_the_linkers_marks_are_left_out),
		cmocka_unit_test(each_other_name_is_listed_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
