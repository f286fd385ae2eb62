/* The C library, read by its program headers and with holes, against the loader and libdw. */
#include "testing.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>

#include <xprof/base/io.h>

#include "symbolize/program_file.h"

struct library {
	Dl_info loaded;
	struct buffer bytes;
	uint64_t hole_every; /* pages; 0 for none */
	struct program_file whole, sparse;
};

static bool read_around_holes(void *context, uint64_t offset, void *to, size_t size)
{
	const struct library *library = context;

	for (uint64_t page = offset / FILE_PAGE_BYTES; page * FILE_PAGE_BYTES < offset + size;
	     page++)
		if (library->hole_every && page % library->hole_every == 2)
			return false;
	memcpy(to, library->bytes.data + offset, size);
	return true;
}

static void open_library(struct library *library, uint64_t hole_every)
{
	bool complete;

	*library = (struct library){ .hole_every = hole_every };
	require(dladdr(gnu_get_libc_version(), &library->loaded));
	assert_ok(read_path(library->loaded.dli_fname, SIZE_MAX / 2, &library->bytes));
	assert_ok(elf_file_init(&library->whole.elf, open(library->loaded.dli_fname, O_RDONLY)));
	assert_ok(program_file_read(&library->whole, NULL, true, &complete));
	elf_file_close(&library->whole.elf);

	const struct file_reader reader = { read_around_holes, library, library->bytes.len };

	assert_ok(program_file_open_sparse(&library->sparse, reader));
	assert_ok(sparse_symbols_read(reader, &library->sparse.symbols, &complete));
}

static void close_library(struct library *library)
{
	program_file_deinit(&library->whole);
	program_file_deinit(&library->sparse);
	buffer_deinit(&library->bytes);
}

static void test_names_and_bounds_are_where_the_loader_has_them(void **state UNUSED)
{
	static const char *const names[] = { "free", "lseek", "qsort_r", "getaddrinfo" };
	struct library library;

	open_library(&library, 0);

	void *handle = dlopen(library.loaded.dli_fname, RTLD_LAZY | RTLD_NOLOAD);

	assert_true(build_id_equal(&library.sparse.elf.build_id, &library.whole.elf.build_id));
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		const uint64_t address =
			(uintptr_t)dlsym(handle, names[i]) - (uintptr_t)library.loaded.dli_fbase;
		struct cfi *const tables[] = { &library.sparse.cfi, &library.whole.cfi };
		struct symbol_def symbol, bounds;

		require(symtab_find(&library.sparse.symbols, address + 1, &symbol));
		assert_string_equal(symbol.name, names[i]);
		for (size_t j = 0; j < ARRAY_LEN(tables); j++) {
			require(cfi_find_function(tables[j], address + 1, &bounds));
			assert_true(bounds.start == address && bounds.size == symbol.size);
			assert_string_equal(bounds.name, "");
		}
	}
	close_library(&library);
}

static void assert_same_rule(const struct cfi_rule *a, const struct cfi_rule *b)
{
	assert_true(!a->general == !b->general && a->is_outermost == b->is_outermost &&
		    a->is_signal_frame == b->is_signal_frame &&
		    a->cfa_register == b->cfa_register && a->cfa_offset == b->cfa_offset &&
		    a->saved_count == b->saved_count);
	for (size_t i = 0; i < a->saved_count; i++)
		assert_true(a->saved[i].number == b->saved[i].number &&
			    a->saved[i].offset == b->saved[i].offset);
}

/* Gives the number of addresses that have a rule. */
static size_t compare_answers(struct library *library)
{
	const struct segment code = library->whole.elf.segments.data[0];
	size_t found = 0;

	for (uint64_t address = code.address; address < code.address + code.size; address += 499) {
		const struct cfi_rule *truth = cfi_find(&library->whole.cfi, address);
		const struct cfi_rule *rule = cfi_find(&library->sparse.cfi, address);
		struct symbol_def symbol, true_symbol;

		require(rule ? truth != NULL : !truth || library->sparse.cfi.met_hole);
		if (rule)
			assert_same_rule(rule, truth);
		found += rule != NULL;
		if (symtab_find(&library->sparse.symbols, address, &symbol))
			assert_true(symtab_find(&library->whole.symbols, address, &true_symbol) &&
				    symbol.start == true_symbol.start &&
				    symtab_may_start(&library->whole.symbols, symbol.start,
						     symbol.name));
	}
	return found;
}

static void test_a_hole_costs_answers_only_until_it_is_filled(void **state UNUSED)
{
	struct library library;

	open_library(&library, 11);

	const size_t with_holes = compare_answers(&library);

	library.hole_every = 0;

	const size_t without = compare_answers(&library);

	assert_true(without > 1000 && with_holes < without);
	close_library(&library);
}

/* Going up, most addresses get the rule of one before them. Going down, none does. */
static void test_a_rule_is_shared_only_where_it_holds(void **state UNUSED)
{
	struct library library;

	open_library(&library, 0);

	const uint64_t start = library.whole.elf.segments.data[0].address + (64 << 10);

	for (uint64_t at = 0; at < 32 << 10; at += 3)
		cfi_find(&library.whole.cfi, start + at);
	for (uint64_t at = 32 << 10; at--;) {
		const struct cfi_rule *truth = cfi_find(&library.sparse.cfi, start + at);
		const struct cfi_rule *rule = cfi_find(&library.whole.cfi, start + at);

		require(!rule == !truth);
		if (rule)
			assert_same_rule(rule, truth);
	}
	close_library(&library);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_and_bounds_are_where_the_loader_has_them),
		cmocka_unit_test(test_a_hole_costs_answers_only_until_it_is_filled),
		cmocka_unit_test(test_a_rule_is_shared_only_where_it_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
