/* Code that a guest generates: its BPF programs, and what its processes list in perf maps. */
#include "fake_process.h"
#include "guest/linux/guest_jit_file.h"
#include "testing.h"

#define CODE UINT64_C(0xffffffffc0001000)

static const char *bpf_name_at(struct guest_bpf *bpf, uint64_t address, uint64_t time,
			       uint32_t stamp)
{
	struct location location;
	struct symbol_def symbol;

	if (!guest_bpf_locate(bpf, address, (struct bpf_moment){ time, time, stamp }, &location))
		return "nothing";
	require(image_find_symbol(location, &symbol));
	assert_in_range(location.offset, 0, 0x1000);
	return symbol.name;
}

/* As for xenoprof, whose samples have no stamp. */
static const char *bpf_name(struct guest_bpf *bpf, uint64_t address, uint64_t time)
{
	return bpf_name_at(bpf, address, time, 0);
}

static void a_bpf_program_names_only_samples_from_while_it_was_there(UNUSED void **state)
{
	CLEANUP(fake_process_destroyp)
	struct fake_process *process = fake_process_create(NULL, true);
	CLEANUP(guest_bpf_deinit) struct guest_bpf bpf;

	load_bpf(process, 0, 1, CODE, "stays");
	load_bpf(process, 1, 2, CODE + 0x100, "first");
	guest_bpf_init(&bpf, &process->memory, &fake_bpf_layout);
	assert_string_equal(bpf_name(&bpf, CODE + 8, monotonic_ns()), "stays");
	assert_string_equal(bpf_name(&bpf, CODE + 0x108, monotonic_ns()), "first");
	assert_string_equal(bpf_name(&bpf, CODE + 0x200, monotonic_ns()), "nothing");

	uint64_t before = monotonic_ns();

	load_bpf(process, 1, 3, CODE + 0x100, "second");
	assert_string_equal(bpf_name(&bpf, CODE + 0x108, before), "nothing");
	assert_string_equal(bpf_name(&bpf, CODE + 8, before), "stays");
	assert_string_equal(bpf_name(&bpf, CODE + 0x108, monotonic_ns()), "second");

	/* It came back under another id, and anything may have been there meanwhile. */
	before = monotonic_ns();
	load_bpf(process, 1, 5, CODE + 0x100, "second");
	assert_string_equal(bpf_name(&bpf, CODE + 0x108, before), "nothing");
	assert_string_equal(bpf_name(&bpf, CODE + 0x108, monotonic_ns()), "second");

	/* Each load has added 2 to the stamp. */
	load_bpf(process, 1, 6, CODE + 0x100, "third");
	before = monotonic_ns();
	assert_string_equal(bpf_name_at(&bpf, CODE + 0x108, before, 10), "third");
	assert_string_equal(bpf_name_at(&bpf, CODE + 0x108, before, 8), "nothing");
}

/* Two pages of lines, of which the last is for 0x9000. */
static void write_map(struct fake_process *process, uint64_t modified_seconds)
{
	AUTO_BUFFER struct buffer text = { 0 };

	for (unsigned int i = 0; i < 400; i++)
		buffer_printf(&text, "%x 10 filler_%u\n", 0x1000 + 16 * i, i);
	buffer_printf(&text, "9000 10 compiled\n");
	set_file(process, text.data, text.len);
	add_perf_map(process, modified_seconds);
}

/* copy stands for the file under --guest-root, or is -1. */
static void assert_map_gives(struct fake_process *process, int copy, const char *wanted)
{
	CLEANUP(guest_jit_file_deinit) struct guest_jit_file in_guest;
	CLEANUP(jit_file_deinit) struct jit_file file = { .fd = -1, .reader = &in_guest.reader };
	struct guest_runtime owner = { 0 };
	bool unsure;

	guest_jit_file_init(&in_guest, &owner, false);
	in_guest.copy = copy;
	require(jit_process_init(&owner, &process->programs.source.cache, &fake_snapshot));

	AUTO_ERROR struct error *error = perf_map_read(&file, false);
	const struct jit_function *function =
		jit_table_find(&file.table, 0x9008, monotonic_ns(), &unsure);

	assert_string_equal(error ? error->message : function ? function->name : "nothing", wanted);
}

static int copy_of(const struct fake_process *process, size_t size)
{
	const int fd = scratch_file_create().fd;

	require(write(fd, process->file, size) == (ssize_t)size);
	return fd;
}

static void a_perf_map_is_used_if_it_is_whole_and_the_process_wrote_it(UNUSED void **state)
{
	CLEANUP(fake_process_destroyp)
	struct fake_process *process = fake_process_create(NULL, true);
	const char *const has_hole = "part of it is not in the guest's memory";

	write_map(process, 1150);
	assert_map_gives(process, -1, "compiled");
	write_map(process, 1050);
	assert_map_gives(process, -1, "nothing");

	write_map(process, 1150);
	evict_page(process, 0);
	assert_map_gives(process, -1, has_hole);
	assert_map_gives(process, copy_of(process, process->file_size - 1), has_hole);
	assert_map_gives(process, copy_of(process, process->file_size), "compiled");

	put(process, DENTRY(3) + 32, 0);
	assert_map_gives(process, -1, "nothing");
	assert_map_gives(process, copy_of(process, process->file_size), "compiled");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_bpf_program_names_only_samples_from_while_it_was_there),
		cmocka_unit_test(a_perf_map_is_used_if_it_is_whole_and_the_process_wrote_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
