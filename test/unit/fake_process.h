/* A Linux guest with one process, which has one file mapped, and that file's page cache. */
#pragma once

#include <string.h>

#include <xprof/stream/object_copier.h>

#include "fake_clock.h"
#include "guest/linux/guest_bpf.h"
#include "guest/linux/programs.h"

#define KERNEL UINT64_C(0xffff888000000000)
#define KERNEL_BYTES (256U << 10)
#define FRAMES (KERNEL + (UINT64_C(1) << 32)) /* frame n has page n of the file */
#define MAX_FILE_PAGES 1024

#define VARIABLES KERNEL
#define MM (KERNEL + 0x100)
#define LEAF (KERNEL + 0x200)
#define AREA (KERNEL + 0x300)
#define OPEN_FILE (KERNEL + 0x400)
#define INODE (KERNEL + 0x500)
#define CONTENTS (KERNEL + 0x600)
#define MOUNT (KERNEL + 0x700)
#define DENTRY(n) (KERNEL + 0x800 + UINT64_C(0x80) * (n))
#define TASK (KERNEL + 0xc00)
#define FOLDERS (KERNEL + 0xc80)
#define PID (KERNEL + 0xcc0)
#define CLOCK (KERNEL + 0xd00)
#define TMP_MOUNT (KERNEL + 0xd80)
#define BPF_TREE (KERNEL + 0xe00)
#define BPF_PROGRAM(n) (KERNEL + 0xe40 + UINT64_C(0xc0) * (n))
#define STRUCTURE_BYTES 0x1000
#define TOP_NODE (KERNEL + 0x4000)
#define NODE(index) (TOP_NODE + UINT64_C(0x400) * (1 + (index) / 64))
#define SLOT(node, number) ((node) + 40 + UINT64_C(8) * (number))
#define PAGE(index) (KERNEL + 0x10000 + UINT64_C(64) * (index))

#define UP_TO_DATE 8
#define MAPPED_AT UINT64_C(0x7f0000000000)

struct fake_process {
	struct guest_memory memory;
	struct guest_window window;
	uint8_t kernel[KERNEL_BYTES];
	uint8_t file[MAX_FILE_PAGES][XEN_PAGE_BYTES];
	size_t file_size;
	size_t requests;
	void (*before_frame)(struct fake_process *process);
	struct mapping_layout layout;
	struct guest_programs programs;
};

/* The fuzzers use this too, and have no cmocka. */
static inline void insist(bool condition)
{
	if (!condition)
		abort();
}

static inline void put(struct fake_process *process, uint64_t address, uint64_t value)
{
	insist(address - KERNEL <= KERNEL_BYTES - sizeof(value));
	memcpy(process->kernel + (address - KERNEL), &value, sizeof(value));
}

#define PUT_ALL(process, address, ...)                                           \
	for (size_t i_ = 0; i_ < ARRAY_LEN(((uint64_t[]){ __VA_ARGS__ })); i_++) \
	put(process, (address) + 8 * i_, ((uint64_t[]){ __VA_ARGS__ })[i_])

static inline void fetch_page(struct fake_process *process, uint64_t address, size_t place)
{
	const bool is_frame = address - FRAMES < sizeof(process->file);

	insist(address % XEN_PAGE_BYTES == 0);
	if (is_frame && process->before_frame)
		process->before_frame(process);
	process->window.present[place] = is_frame || address - KERNEL < KERNEL_BYTES;
	if (process->window.present[place])
		memcpy(process->window.pages[place],
		       is_frame ? process->file[(address - FRAMES) / XEN_PAGE_BYTES]
				: process->kernel + (address - KERNEL),
		       XEN_PAGE_BYTES);
}

static inline struct error *fetch_from_process(const struct guest_memory *memory, uint64_t address,
					       size_t pages)
{
	struct fake_process *process = (struct fake_process *)(uintptr_t)memory;

	process->requests++;
	for (size_t i = 0; i < pages; i++)
		fetch_page(process, address + i * XEN_PAGE_BYTES, i);
	return NULL;
}

static inline struct error *gather_from_process(const struct guest_memory *memory,
						const uint64_t *addresses, size_t pages)
{
	struct fake_process *process = (struct fake_process *)(uintptr_t)memory;

	insist(pages && pages <= GATHER_PAGES);
	process->requests++;
	for (size_t i = 0; i < pages; i++)
		fetch_page(process, addresses[i], i);
	return NULL;
}

/* Its fields are the parent, the name, its length, the inode, the children and the next sibling. */
static inline void put_name(struct fake_process *process, uint64_t dentry, uint64_t parent,
			    const char *name, uint64_t inode)
{
	PUT_ALL(process, dentry, parent, dentry + 64, strlen(name), inode);
	memcpy(process->kernel + (dentry + 64 - KERNEL), name, strlen(name));
}

static inline void load_page(struct fake_process *process, uint64_t index)
{
	PUT_ALL(process, PAGE(index), UP_TO_DATE, CONTENTS, index);
	put(process, SLOT(NODE(index), index % 64), PAGE(index));
}

/* Linux leaves a note of when it did so. */
static inline void evict_page(struct fake_process *process, uint64_t index)
{
	put(process, PAGE(index) + 8, 0);
	put(process, SLOT(NODE(index), index % 64), UINT64_C(0xffff888000010001));
}

static inline void set_file(struct fake_process *process, const void *bytes, size_t size)
{
	insist(size <= sizeof(process->file));
	memcpy(process->file, bytes, process->file_size = size);
	put(process, INODE + 8, size);
	for (uint64_t index = 0; index * XEN_PAGE_BYTES < size; index++)
		load_page(process, index);
}

static inline struct mapping_layout fake_layout(bool maple)
{
	return (struct mapping_layout){
		.known = true, .has_maple_tree = maple, .users = 8, .flushes = 16, .tree = 24, .vdso = 32, .vdso_image = 40, .start_code = 48, .mapping_count = 56,
		.leaf_slots = 128, .branch_slots = 80, .end = 8, .owner = 16, .flags = 24, .page = 32, .file = 40, .node = 48,
		.file_mount = 8, .file_inode = 16, .contents = 24, .name = 8, .name_length = 16, .dentry_inode = 24,
		.mount_parent = 8, .mount_point = 16, .inode_size = 8, .inode_generation = 16, .inode_seconds = 24, .inode_nanoseconds = 32,
		.cache_slots = 40, .page_bytes = 64, .page_owner = 8, .page_index = 16, .page_is_filled = UP_TO_DATE,
		.page_array_base = VARIABLES, .direct_map_base = VARIABLES + 8,
		.processes = { .known = true, .leader = 8, .pid = 16, .started = 24, .folders = 32, .files = 40,
			.pid_numbers = 8, .pid_number_bytes = 8, .root = 8, .working_folder = 16, .file_array = 8,
			.children = 32, .sibling = 40, .mount_children = 24, .mount_sibling = 32,
			.inode_contents = 40, .inode_system = 48, .inode_bytes = 56,
			.clock = CLOCK, .clock_fraction = 8, .clock_shift = 16, .clock_to_wall = 24, },
	};
}

static inline struct fake_process *fake_process_create(struct file_store *store, bool maple)
{
	struct fake_process *process = calloc(1, sizeof(*process));

	insist(process);
	process->memory = (struct guest_memory){ .fetch = fetch_from_process,
						 .gather = gather_from_process,
						 .window = &process->window,
						 .domain = 2,
						 .store = store };
	process->layout = fake_layout(maple);
	PUT_ALL(process, VARIABLES, PAGE(0), FRAMES);
	PUT_ALL(process, MM, 7, 1, 0,
		maple ? LEAF | MAPLE_LEAF << MAPLE_TYPE_SHIFT | 6 : AREA + 48);
	PUT_ALL(process, LEAF + 8, MAPPED_AT - 1, MAPPED_AT + sizeof(process->file) - 1);
	put(process, LEAF + 128 + 8, AREA);
	PUT_ALL(process, AREA, MAPPED_AT, MAPPED_AT + sizeof(process->file), MM, VM_EXEC, 0,
		OPEN_FILE);
	PUT_ALL(process, OPEN_FILE, DENTRY(1), MOUNT, INODE, CONTENTS);
	PUT_ALL(process, MOUNT, DENTRY(0), MOUNT, DENTRY(0));
	put_name(process, DENTRY(0), DENTRY(0), "/", 0);
	put_name(process, DENTRY(1), DENTRY(0), "library", INODE);
	put(process, INODE, 1234);
	put(process, CONTENTS, TOP_NODE | 2);
	put(process, TOP_NODE, 6);
	for (uint64_t index = 0; index < MAX_FILE_PAGES; index += 64)
		put(process, SLOT(TOP_NODE, index / 64), NODE(index) | 2);
	guest_programs_init(&process->programs, &process->memory, &process->layout);
	return process;
}

static inline void fake_process_destroy(struct fake_process *process)
{
	guest_programs_deinit(&process->programs);
	insist(!process->programs.source.bytes);
	free(process);
}

DEFINE_CLEANUP(fake_process)

static const struct guest_snapshot fake_snapshot = {
	.has_task = true, .task = TASK, .mm = MM, .mm_id = 7
};

/*
 * The file is also /tmp/perf-5.map, on a mount of its own. The process has that pid in its
 * namespace, and began 100 s after the boot. It is now 200 s after, and the boot was at 1,000.
 */
static inline void add_perf_map(struct fake_process *process, uint64_t modified_seconds)
{
	PUT_ALL(process, TASK, MM, TASK, PID, 100 * NS_PER_S, FOLDERS);
	PUT_ALL(process, PID, 1, 4321, 5);
	PUT_ALL(process, FOLDERS, MOUNT, DENTRY(0), DENTRY(0));
	PUT_ALL(process, CLOCK, 200 * NS_PER_S, 0, 0, 1000 * NS_PER_S);
	put_name(process, DENTRY(2), DENTRY(0), "tmp", INODE + 0x80);
	put_name(process, DENTRY(3), DENTRY(3), "/", INODE + 0x80);
	put_name(process, DENTRY(4), DENTRY(3), "perf-4321.map", INODE + 0x80);
	put_name(process, DENTRY(5), DENTRY(3), "perf-5.map", INODE);
	put(process, DENTRY(0) + 32, DENTRY(1) + 40);
	put(process, DENTRY(1) + 40, DENTRY(2) + 40);
	put(process, DENTRY(3) + 32, DENTRY(4) + 40);
	put(process, DENTRY(4) + 40, DENTRY(5) + 40);
	put(process, MOUNT + 24, TMP_MOUNT + 32);
	PUT_ALL(process, TMP_MOUNT, DENTRY(3), MOUNT, DENTRY(2), TMP_MOUNT + 24, MOUNT + 24);
	put(process, INODE + 24, modified_seconds);
	put(process, INODE + 40, CONTENTS);
}

static const struct bpf_layout fake_bpf_layout = {
	.tree = BPF_TREE, .root = 8, .symbol = 8, .end = 8, .is_program = 16, .node = 24, .name = 48
};

/* It becomes the tree's root, with the program that was there to its left. */
static inline void load_bpf(struct fake_process *process, uint64_t slot, uint64_t id,
			    uint64_t start, const char *name)
{
	const uint64_t symbol = BPF_PROGRAM(slot) + 8;
	const uint64_t stamp = process->kernel[BPF_TREE - KERNEL];

	PUT_ALL(process, BPF_PROGRAM(slot), id, start, start + 0x100, 1, 0, 0,
		slot ? BPF_PROGRAM(slot - 1) + 8 + 24 : 0);
	memcpy(process->kernel + (symbol + 48 - KERNEL), name, strlen(name) + 1);
	PUT_ALL(process, BPF_TREE, stamp + 2, symbol + 24);
}

static inline bool read_for_copier(void *process, uint64_t address, void *to, size_t size)
{
	struct guest_memory *memory = &((struct fake_process *)process)->memory;

	guest_memory_forget(memory);
	return guest_memory_read(memory, address, to, size);
}

/* As the collector does. False if it saw no need. */
static inline bool copy_objects(struct fake_process *process, struct object_copier *copier,
				const struct guest_snapshot *snapshot, uint64_t time)
{
	const struct object_plan plan = mapping_layout_plan(&process->layout);
	uint64_t room[(sizeof(struct sample_message) + sizeof(*snapshot)) / sizeof(uint64_t)];
	const struct sample_message sample = { .header = { .size = sizeof(room), .time = time },
					       .mode = MODE_USER,
					       .flags = SAMPLE_HAS_SNAPSHOT };

	memcpy(room, &sample, sizeof(sample));
	memcpy((uint8_t *)room + sizeof(sample), snapshot, sizeof(*snapshot));

	const struct guest_objects_message *message =
		object_copier_copy(copier, &plan, (const void *)room, read_for_copier, process);

	if (message)
		guest_programs_add_copy(&process->programs, message);
	return message;
}
