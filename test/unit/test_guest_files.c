/* Programs in a guest's page cache: holes cost names and rules, and never give wrong ones. */
#include <dlfcn.h>

#include <xprof/base/io.h>

#include "fake_process.h"
#include "testing.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): name is a declared name */
#define PROCESS(name, store, maple) \
	CLEANUP(fake_process_destroyp) struct fake_process *name = fake_process_create(store, maple)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The C library is the guest's file. The truth is what libelf and libdw make of all of it. */
static struct buffer libc;
static struct program_file whole;
static uint64_t qsort_offset;

static int read_libc(UNUSED void **state)
{
	void *handle = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
	void *function = dlsym(handle, "qsort");
	Dl_info found;
	bool complete;
	int fd;

	require(dladdr(function, &found));
	qsort_offset = (uintptr_t)function - (uintptr_t)found.dli_fbase;
	assert_ok(read_path(found.dli_fname, MAX_FILE_PAGES * XEN_PAGE_BYTES, &libc));
	assert_ok(open_regular(found.dli_fname, &fd));
	assert_ok(elf_file_init(&whole.elf, fd));
	assert_ok(program_file_read(&whole, NULL, true, &complete));
	image_init(&whole.image, LAYER_USER, 2, "", REASON_NONE);
	program_file_use_tables(&whole);
	return dlclose(handle);
}

static int drop_libc(UNUSED void **state)
{
	program_file_deinit(&whole);
	buffer_deinit(&libc);
	return 0;
}

static struct location locate(struct fake_process *process, uint64_t offset, uint64_t time)
{
	struct location location = { 0 };

	guest_programs_locate(&process->programs,
			      &(struct program_sample){ .snapshot = &fake_snapshot, .time = time },
			      MAPPED_AT + offset, &location);
	return location;
}

static const char *name_at(struct fake_process *process, uint64_t offset, uint64_t time)
{
	const struct location location = locate(process, offset, time);
	struct symbol_def symbol;

	return location.image && image_find_symbol(location, &symbol) ? symbol.name : "nothing";
}

/* Of the string that names qsort. */
static size_t name_offset(void)
{
	const uint8_t *name = memmem(libc.data, libc.len, "\0qsort\0", 7);

	require(name);
	return (size_t)(name + 1 - libc.data);
}

/* Which of the 32 pages from first on can be read. Each must have its own bytes. */
static uint32_t pages_found(struct fake_process *process, uint64_t first)
{
	static uint8_t pages[PAGE_CACHE_BATCH][XEN_PAGE_BYTES];
	const uint32_t found = page_cache_read(&process->programs.source.cache,
					       &(struct guest_inode){ .contents = CONTENTS }, first,
					       UINT32_MAX, pages);

	for (uint64_t i = 0; i < PAGE_CACHE_BATCH; i++)
		if (found >> i & 1)
			assert_memory_equal(pages[i], process->file[first + i], XEN_PAGE_BYTES);
	return found;
}

static void number_pages(struct fake_process *process)
{
	for (uint64_t index = 0; index < MAX_FILE_PAGES; index++)
		memcpy(process->file[index], &index, sizeof(index));
}

static void evict_page_0(struct fake_process *process)
{
	evict_page(process, 0);
}

static void only_pages_that_hold_the_file_throughout_are_read(UNUSED void **state)
{
	PROCESS(process, NULL, true);

	number_pages(process);
	for (uint64_t index = 0; index < 8; index++)
		load_page(process, index);
	evict_page(process, 1);
	put(process, PAGE(2), 0);		  /* the disk has yet to fill it */
	put(process, PAGE(3) + 8, CONTENTS + 64); /* it is another file's by now */
	put(process, PAGE(4) + 16, 5);
	assert_int_equal(pages_found(process, 0), 0xe1);
	assert_int_equal(pages_found(process, 64 * 64), 0);

	process->before_frame = evict_page_0;
	assert_int_equal(pages_found(process, 0), 0xe0);
}

static void split_folio(struct fake_process *process)
{
	PUT_ALL(process, SLOT(NODE(68), 5), 0, 0, 0);
}

static void large_folios_are_read_from_within(UNUSED void **state)
{
	PROCESS(process, NULL, true);

	number_pages(process);
	load_page(process, 68);
	for (uint64_t slot = 5; slot < 8; slot++)
		put(process, SLOT(NODE(68), slot), 4 << 2 | 2);
	assert_int_equal(pages_found(process, 64), 0xf0);

	/* One of 2 MiB has eight slots of the node above. */
	load_page(process, 512);
	put(process, SLOT(TOP_NODE, 8), PAGE(512));
	for (uint64_t slot = 9; slot < 16; slot++)
		put(process, SLOT(TOP_NODE, slot), 8 << 2 | 2);
	assert_int_equal(pages_found(process, 496), 0xffff0000);
	assert_int_equal(pages_found(process, 1000), 0x00ffffff);

	process->before_frame = split_folio;
	assert_int_equal(pages_found(process, 64), 0x10);
	process->before_frame = NULL;

	/* A file of one page has no node. */
	load_page(process, 0);
	put(process, CONTENTS, PAGE(0));
	assert_int_equal(pages_found(process, 0), 1);
}

struct tally {
	size_t named, only_bounds, ruled, cut;
};

static void compare_names(struct location location, struct tally *tally)
{
	struct symbol_def found, truth;

	if (!image_find_symbol(location, &found))
		return;
	assert_in_range(location.offset - found.start, 0, found.size - 1);
	if (*found.name) {
		require(symtab_may_start(&whole.symbols, found.start, found.name));
		tally->named++;
	} else {
		require(cfi_find(&whole.cfi, found.start));
		require(!symtab_find(&whole.symbols, location.offset, &truth) ||
			truth.start <= found.start + 1 || truth.start - found.start < found.size);
		tally->only_bounds++;
	}
}

static void compare_rules(struct location location, struct tally *tally)
{
	const struct cfi_rule *truth = cfi_find(&whole.cfi, location.offset);
	bool is_return = false;
	const struct frame_rule rule = image_frame_rule(&location, &is_return);

	if (!truth)
		return;
	if (rule.method != METHOD_CFI) {
		assert_int_equal(rule.method, METHOD_NONE);
		assert_int_equal(rule.why_cut, CUT_GUEST_NOT_RESIDENT);
		tally->cut++;
		return;
	}
	assert_int_equal(rule.cfi->cfa_register, truth->cfa_register);
	assert_int_equal(rule.cfi->cfa_offset, truth->cfa_offset);
	assert_int_equal(rule.cfi->saved_count, truth->saved_count);
	assert_int_equal(rule.cfi->is_outermost, truth->is_outermost);
	tally->ruled++;
}

/* As if it had been linked with gcc -static. */
static void drop_index(struct fake_process *process)
{
	const Elf64_Ehdr *header = (const void *)process->file;
	Elf64_Phdr *segments = (void *)(process->file[0] + header->e_phoff);

	for (size_t i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_GNU_EH_FRAME)
			segments[i].p_type = PT_NULL;
}

static struct tally compare_with_holes(uint64_t seed, uint32_t percent)
{
	const struct segment *code = &whole.elf.segments.data[0];
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	PROCESS(process, &store, true);
	struct tally tally = { 0 };

	require(code->address == code->offset);
	set_file(process, libc.data, libc.len);
	if (seed % 2)
		drop_index(process);
	for (uint64_t index = 1; index < MAX_FILE_PAGES; index++)
		if (random_below(&seed, 100) < percent)
			evict_page(process, index);
	for (int i = 0; i < 500; i++) {
		const uint64_t offset = code->offset + random_below(&seed, (uint32_t)code->size);

		compare_names(locate(process, offset, 0), &tally);
		compare_rules(locate(process, offset, 0), &tally);
	}
	assert_true(
		build_id_equal(&locate(process, 0, 0).image->def.build_id, &whole.elf.build_id));
	return tally;
}

static void holes_give_no_wrong_name_or_rule(UNUSED void **state)
{
	const struct tally without = compare_with_holes(0, 0);
	size_t named = 0, ruled = 0, cut = 0;

	assert_in_range(without.named, 51, 500);
	assert_in_range(without.only_bounds, 51, 500);
	/* On arm64 the segment of code also has the constants and the tables. */
	assert_in_range(without.ruled, host_arch->elf_machine == EM_AARCH64 ? 301 : 401, 500);
	assert_int_equal(without.cut + compare_with_holes(1, 0).cut, 0);
	for (uint64_t seed = 1; seed <= 12; seed++) {
		const struct tally with = compare_with_holes(seed, 5 * (uint32_t)seed);

		named += with.named;
		ruled += with.ruled;
		cut += with.cut;
	}
	assert_true(named > 100 && ruled > 100 && cut > 100);
}

static void a_name_comes_with_its_page(UNUSED void **state)
{
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	PROCESS(process, &store, true);

	set_file(process, libc.data, libc.len);
	evict_page(process, name_offset() / XEN_PAGE_BYTES);
	assert_string_equal(name_at(process, qsort_offset, 0), "");
	assert_int_equal(locate(process, 0, 0).image->def.why_unnamed.code,
			 UNNAMED_GUEST_NOT_RESIDENT);
	load_page(process, name_offset() / XEN_PAGE_BYTES);
	fake_now += 150 * NS_PER_MS;
	assert_string_equal(name_at(process, qsort_offset, UINT64_MAX), "qsort");
}

static void a_file_without_its_header_ends_the_stack_until_that_comes(UNUSED void **state)
{
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	PROCESS(process, &store, true);
	bool is_return = false;

	set_file(process, libc.data, libc.len);
	evict_page(process, 0);

	struct location location = locate(process, qsort_offset, 0);

	assert_string_equal(location.image->def.name, "library");
	assert_int_equal(guest_file_frame_rule(&location, &is_return).method, METHOD_NONE);
	load_page(process, 0);
	fake_now += 150 * NS_PER_MS;
	assert_string_equal(name_at(process, qsort_offset, UINT64_MAX), "qsort");
}

static void a_file_that_is_written_to_gives_nothing_more(UNUSED void **state)
{
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	PROCESS(process, &store, true);
	bool is_return = false;

	set_file(process, libc.data, libc.len);

	struct location location = locate(process, qsort_offset, 0);

	put(process, INODE + 32, 1);
	assert_int_equal(image_frame_rule(&location, &is_return).why_cut, CUT_GUEST_NOT_RESIDENT);
}

static void an_overdrawn_guest_is_read_only_while_no_sample_waits(UNUSED void **state)
{
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	PROCESS(process, &store, true);

	set_file(process, libc.data, libc.len);
	process->memory.rested_at = monotonic_ns() + 600 * NS_PER_S;
	process->memory.sampled_at = monotonic_ns() + 600 * NS_PER_S;
	assert_string_equal(name_at(process, qsort_offset, 0), "nothing");
	process->memory.rested_at = monotonic_ns() + 60 * NS_PER_S;
	process->memory.sampled_at = 0;
	assert_string_equal(name_at(process, qsort_offset, 0), "nothing");
	assert_int_equal(process->requests, 0);
	process->memory.sampled_at = monotonic_ns() + 600 * NS_PER_S;
	assert_string_equal(name_at(process, qsort_offset, 0), "qsort");
}

static void guests_share_only_what_each_has(UNUSED void **state)
{
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	struct fake_process *guests[4];
	enum {
		LIAR,
		FIRST,
		SECOND,
		LACKING
	};

	for (size_t i = 0; i < ARRAY_LEN(guests); i++) {
		guests[i] = fake_process_create(&store, true);
		set_file(guests[i], libc.data, libc.len);
	}
	memcpy((uint8_t *)guests[LIAR]->file + name_offset(), "wrong", 5);
	evict_page(guests[LACKING], name_offset() / XEN_PAGE_BYTES);
	assert_string_equal(name_at(guests[LIAR], qsort_offset, 0), "wrong");
	assert_string_equal(name_at(guests[FIRST], qsort_offset, 0), "qsort");
	assert_in_range(guests[FIRST]->requests, 1, 40);

	const size_t bytes = store.bytes;

	assert_string_equal(name_at(guests[SECOND], qsort_offset, 0), "qsort");
	assert_ptr_equal(locate(guests[FIRST], 0, 0).image->symbols,
			 locate(guests[SECOND], 0, 0).image->symbols);
	assert_in_range(store.bytes, bytes, bytes + bytes / 10);
	assert_string_equal(name_at(guests[LACKING], qsort_offset, 0), "");

	fake_process_destroy(guests[FIRST]);
	assert_string_equal(name_at(guests[SECOND], qsort_offset, 0), "qsort");
	fake_process_destroy(guests[LIAR]);
	fake_process_destroy(guests[LACKING]);
	fake_process_destroy(guests[SECOND]);
	assert_int_equal(store.bytes, 0);
}

static void end_process(struct fake_process *process)
{
	memset(process->kernel + (MM - KERNEL), 0x6b, INODE - MM);
}

static void a_process_that_has_ended_is_named_from_the_copy(UNUSED void **state)
{
	for (int maple = 0; maple <= 1; maple++) {
		CLEANUP(file_store_deinit) struct file_store store = { 0 };
		CLEANUP(object_copier_deinit) struct object_copier copier = { 0 };
		PROCESS(process, &store, maple);
		struct guest_snapshot later = fake_snapshot;
		struct location location;

		set_file(process, libc.data, libc.len);
		assert_true(copy_objects(process, &copier, &fake_snapshot, 1));
		assert_false(copy_objects(process, &copier, &fake_snapshot, 2));
		end_process(process);
		assert_string_equal(name_at(process, qsort_offset, 0), "qsort");

		/* It may have unmapped the library since. */
		later.mm_flushes++;
		require(guest_programs_locate(&process->programs,
					      &(struct program_sample){ .snapshot = &later },
					      MAPPED_AT, &location));
		assert_string_equal(location.image->def.name, "[unknown]");
		assert_false(copy_objects(process, &copier, &later, 3 * NS_PER_S));
	}
}

static void a_copy_names_nothing_that_may_have_changed(UNUSED void **state)
{
	/* Flushed before the copy was done; another file in the inode; another in the dentry. */
	const uint64_t changes[] = { MM + 16, INODE + 16, DENTRY(1) + 24 };

	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		CLEANUP(file_store_deinit) struct file_store store = { 0 };
		CLEANUP(object_copier_deinit) struct object_copier copier = { 0 };
		PROCESS(process, &store, true);

		set_file(process, libc.data, libc.len);
		if (!i)
			put(process, changes[i], 1);
		assert_true(copy_objects(process, &copier, &fake_snapshot, 1));
		put(process, changes[i], 1);
		end_process(process);
		assert_string_equal(name_at(process, qsort_offset, 0), "nothing");
	}
}

static void a_cycle_of_mappings_is_copied_within_bounds(UNUSED void **state)
{
	CLEANUP(object_copier_deinit) struct object_copier copier = { 0 };
	PROCESS(process, NULL, false);

	PUT_ALL(process, AREA + 48 + RB_RIGHT, AREA + 48, AREA + 48);
	assert_true(copy_objects(process, &copier, &fake_snapshot, 1));
	assert_in_range(copier.message.len, 1, MAX_COPIED_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_pages_that_hold_the_file_throughout_are_read),
		cmocka_unit_test(large_folios_are_read_from_within),
		cmocka_unit_test(holes_give_no_wrong_name_or_rule),
		cmocka_unit_test(a_name_comes_with_its_page),
		cmocka_unit_test(a_file_without_its_header_ends_the_stack_until_that_comes),
		cmocka_unit_test(a_file_that_is_written_to_gives_nothing_more),
		cmocka_unit_test(an_overdrawn_guest_is_read_only_while_no_sample_waits),
		cmocka_unit_test(guests_share_only_what_each_has),
		cmocka_unit_test(a_process_that_has_ended_is_named_from_the_copy),
		cmocka_unit_test(a_copy_names_nothing_that_may_have_changed),
		cmocka_unit_test(a_cycle_of_mappings_is_copied_within_bounds),
	};

	return cmocka_run_group_tests(tests, read_libc, drop_libc);
}
