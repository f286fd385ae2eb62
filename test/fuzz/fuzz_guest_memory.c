/* A guest's modules, mappings, ORC and stack. Every page of its memory is the input. */
#include <xprof/arch/x86_64.h>

#include "fuzzing.h"
#include "guest/linux/mappings.h"
#include "guest/linux/modules.h"

#define SOMEWHERE UINT64_C(0xffffffff81000000)

static struct guest_window window;
static struct guest_memory memory;
static uint8_t page[XEN_PAGE_BYTES];

static struct error *fetch(const struct guest_memory *asking, uint64_t address, size_t pages)
{
	(void)asking, (void)address;
	for (size_t i = 0; i < pages; i++) {
		window.present[i] = i < 4;
		if (window.present[i])
			memcpy(window.pages[i], page, XEN_PAGE_BYTES);
	}
	return NULL;
}

static void walk_modules(void)
{
	static const struct linux_layout layout = {
		.modules = { .known = true,
			     .has_orc = true,
			     .head = SOMEWHERE,
			     .list = 8,
			     .name = 24,
			     .text = 32,
			     .text_size = 40,
			     .init_text = 48,
			     .init_text_size = 56,
			     .kallsyms = 64,
			     .orc_count = 72,
			     .orc_addresses = 80,
			     .orc_entries = 88,
			     .symbol_count = 8,
			     .strings = 16 },
	};
	CLEANUP(guest_modules_deinit)
	struct guest_modules modules = { .memory = &memory, .layout = &layout };

	guest_modules_find(&modules, guest_memory_u64(&memory, SOMEWHERE + 32), UINT64_MAX,
			   UINT64_MAX, NULL);
}

static void walk_mappings(bool maple)
{
	const struct mapping_layout at = {
		.has_maple_tree = maple,
		.users = 8,
		.flushes = 16,
		.tree = 24,
		.leaf_slots = 128,
		.branch_slots = 80,
		.end = 8,
		.owner = 16,
		.flags = 24,
		.file = 40,
		.node = 48,
		.file_mount = 8,
		.contents = 24,
		.name = 8,
		.name_length = 16,
		.mount_parent = 8,
		.mount_point = 16,
		.page_bytes = 64,
	};
	struct guest_mapping mapping = { .dentry = SOMEWHERE, .mount = SOMEWHERE + 64 };
	char room[300];

	mapping_path(&memory, &at, &mapping, room, sizeof(room));
	mapping_find(&memory, &at, &(struct guest_snapshot){ .mm = SOMEWHERE }, 0x1000, &mapping);
}

static void unwind(struct orc_format format)
{
	const struct stack_copy copy = {
		.registers = { [X86_64_SP] = SOMEWHERE + 80, [X86_64_IP] = SOMEWHERE + 80 },
		.machine = EM_X86_64,
		.word_size = 8,
		.ranges[STACK_OF_KERNEL] = { SOMEWHERE, sizeof(page), CUT_END_OF_COPY },
		.borrowed = page,
	};
	CLEANUP(orc_table_deinit) struct orc_table table = { 0 };
	struct unwinder unwinder;

	if (!orc_table_read(&table, &memory, SOMEWHERE, SOMEWHERE + 32, 8))
		abort();
	unwinder_init(&unwinder, &copy, true);
	for (int depth = 0; depth < 64 && unwinder.in_kernel; depth++)
		if (unwind_by_orc(&unwinder, orc_find(&table, format, unwinder.ip)) !=
		    UNWIND_CALLER)
			break;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	memset(page, 0, sizeof(page));
	if (size)
		memcpy(page, bytes, MIN(size, sizeof(page)));
	memory = (struct guest_memory){ .fetch = fetch, .window = &window };
	walk_modules();
	walk_mappings(size % 2);
	unwind((struct orc_format){ size % 3 >= 1, size % 3 >= 2 });
	return 0;
}
