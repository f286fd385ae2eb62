/*
 * A guest's page cache, dentries, JIT files and BPF programs, and the collector's copy of its
 * mappings. The input is a list of words to overwrite in a sound guest, and then its one file.
 */
#include "../unit/fake_process.h"
#include "fuzzing.h"

#define BPF_CODE UINT64_C(0xffffffffc0000000)
#define PLACES_TRIED 32

static const struct machine_def machine = { .host = "",
					    .kernel_release = "",
					    .architecture = "x86_64",
					    .cpu_model = "",
					    .xen_version = "",
					    .command = "",
					    .xprof_version = "" };

/* A pointer that leads somewhere is what gets furthest. */
static void overwrite(struct fake_process *process, struct cursor *patches)
{
	static const uint64_t regions[] = { KERNEL, TOP_NODE, PAGE(0), KERNEL };
	const uint64_t place = cursor_u16(patches) % (STRUCTURE_BYTES / 8) * UINT64_C(8);
	const uint8_t kind = cursor_u8(patches);
	const uint64_t value = cursor_u64(patches);

	put(process, regions[kind % 4] + place,
	    kind & 4 ? regions[kind / 8 % 4] + value % STRUCTURE_BYTES : value);
}

static void visit(struct fake_process *process, struct writer *writer, uint64_t offset)
{
	const struct program_sample sample = { &fake_snapshot, monotonic_ns(), writer };
	struct location location;
	bool is_return = offset % 2;

	if (guest_programs_locate(&process->programs, &sample, MAPPED_AT + offset, &location)) {
		image_frame_rule(&location, &is_return);
		image_record_frame(writer, location, is_return);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct cursor input = cursor_over(bytes, size);
	CLEANUP(file_store_deinit) struct file_store store = { 0 };
	CLEANUP(object_copier_deinit) struct object_copier copier = { 0 };
	CLEANUP(writer_destroyp) struct writer *writer = NULL;
	CLEANUP(fake_process_destroyp)
	struct fake_process *process = fake_process_create(&store, cursor_u8(&input) % 2);
	struct cursor patches = cursor_slice(&input, cursor_u8(&input) % 16 * UINT64_C(11));
	AUTO_CLOSE int fd = file_of("", 0);
	CLEANUP(guest_bpf_deinit) struct guest_bpf bpf;
	struct location location;

	insist(!writer_create(fd, &machine, &writer));
	writer_define_domain(writer, &(struct domain_def){ 0, DOMAIN_HOST, "host", "" });
	writer_define_domain(writer, &(struct domain_def){ 1, DOMAIN_HVM, "guest", "" });
	if (input.left)
		set_file(process, input.at, MIN(input.left, sizeof(process->file)));
	add_perf_map(process, 1150);
	load_bpf(process, 0, 1, BPF_CODE, "first");
	load_bpf(process, 1, 2, BPF_CODE + 0x100, "second");
	guest_bpf_init(&bpf, &process->memory, &fake_bpf_layout);
	while (patches.left)
		overwrite(process, &patches);

	if (size % 2)
		copy_objects(process, &copier, &fake_snapshot, 1);
	for (uint64_t i = 0; i < PLACES_TRIED; i++)
		visit(process, writer, i * process->file_size / PLACES_TRIED);
	guest_jits_flush(&process->programs.jits, true);
	guest_bpf_locate(&bpf, BPF_CODE + 8, (struct bpf_moment){ .stamp = 4 }, &location);
	return 0;
}
