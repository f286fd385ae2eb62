/* Finds Linux's symbols, BTF and ORC table in a guest's memory. */
#include "kernel.h"

#include <ctype.h>

#include "elf/notes.h"
#include "guest/evidence.h"

#define WINDOW_BYTES (WINDOW_PAGES * XEN_PAGE_BYTES)
#define MAX_WINDOWS 64
/* Enough for the offsets of a million symbols, which may follow the tokens. */
#define WINDOWS_AFTER_TOKENS 2
#define TOKENS_MAX_BYTES (8U << 10)
#define MIN_BTF_BYTES (64U << 10)
#define NOTES_MAX_BYTES (64U << 10)
#define BANNER_START "Linux version "

DEFINE_CLEANUP(linux_kernel)

/* A run of windows that each have something mapped, with zeroes for their holes. */
struct kernel_copy {
	struct guest_memory *memory;
	uint64_t address;
	struct buffer bytes;
	uint64_t next_run; /* once it has ended */
	size_t windows;	   /* of all runs. Empty ones do not count: KASLR leaves hundreds. */
	bool ended;
};

static void kernel_copy_deinit(struct kernel_copy *copy)
{
	buffer_deinit(&copy->bytes);
}

static struct cursor copied_from(const struct kernel_copy *copy, size_t offset)
{
	struct cursor bytes = cursor_over(copy->bytes.data, copy->bytes.len);

	cursor_take(&bytes, offset);
	return bytes;
}

static struct error *copy_next_window(struct kernel_copy *copy)
{
	const struct guest_window *window = copy->memory->window;
	uint64_t at = copy->address + copy->bytes.len;

	copy->ended |= at >= GUEST_LINUX.end || copy->windows >= MAX_WINDOWS;
	if (copy->ended)
		return NULL;
	TRY(copy->memory->fetch(copy->memory, at, WINDOW_PAGES));
	if (!memchr(window->present, true, WINDOW_PAGES)) {
		copy->ended = true;
		copy->next_run = window->resume > at ? window->resume : 0;
		return NULL;
	}

	uint8_t *room = buffer_room(&copy->bytes, WINDOW_BYTES);

	TRY_ALLOC(room);
	copy->windows++;
	for (size_t i = 0; i < WINDOW_PAGES; i++)
		if (window->present[i])
			memcpy(room + i * XEN_PAGE_BYTES, window->pages[i], XEN_PAGE_BYTES);
		else
			memset(room + i * XEN_PAGE_BYTES, 0, XEN_PAGE_BYTES);
	copy->bytes.len += WINDOW_BYTES;
	return NULL;
}

static struct error *find_symbols(struct kernel_copy *copy, struct kallsyms *symbols)
{
	bool saw_any = false;

	for (int tries = 0; (!copy->ended || copy->next_run) && tries < 2;) {
		if (copy->ended) {
			copy->address = copy->next_run;
			copy->bytes.len = copy->next_run = 0;
			copy->ended = false;
		}

		size_t searched = copy->bytes.len - MIN(copy->bytes.len, TOKENS_MAX_BYTES);

		TRY(copy_next_window(copy));
		saw_any |= copy->bytes.len > 0;
		if (!kallsyms_may_be_in(copied_from(copy, searched)))
			continue;
		for (int i = 0; i < WINDOWS_AFTER_TOKENS; i++)
			TRY(copy_next_window(copy));
		if (kallsyms_decode(symbols, copied_from(copy, 0), copy->address))
			return NULL;
		tries++;
	}
	return error_new("%s", saw_any ? "its memory has no kallsyms table that xprof knows"
				       : "it does not run a 64-bit Linux");
}

/* Without data symbols it is known by its header, somewhere after the code. */
static struct error *search_for_btf(struct kernel_copy *copy, size_t from, uint64_t *address,
				    uint64_t *size)
{
	static const char header[] = { '\x9f', '\xeb', 1, 0, 24, 0, 0, 0 };

	while (!copy->ended)
		TRY(copy_next_window(copy));
	for (struct cursor rest = copied_from(copy, from); rest.left && *size < MIN_BTF_BYTES;
	     cursor_take(&rest, 1)) {
		const uint8_t *hit = memmem(rest.at, rest.left, header, sizeof(header));

		if (!hit)
			break;
		cursor_take(&rest, (size_t)(hit - rest.at));
		*address = copy->address + (size_t)(hit - copy->bytes.data);
		*size = btf_length(rest);
	}
	return NULL;
}

static struct error *read_layout(struct linux_kernel *kernel, struct kernel_copy *copy,
				 const struct kallsyms *symbols)
{
	CLEANUP(btf_deinit) struct btf btf = { 0 };
	uint64_t address = kallsyms_address(symbols, "__start_BTF");
	uint64_t size = kallsyms_address(symbols, "__stop_BTF") - address;

	if (!address && !kallsyms_address(symbols, "init_task"))
		TRY(search_for_btf(copy, kernel->text.end - copy->address, &address, &size));

	AUTO_FREE void *bytes = size && size <= BTF_MAX_BYTES
					? guest_memory_copy(kernel->memory, address, size)
					: NULL;

	kernel->has_btf = bytes && btf_init(&btf, cursor_over(bytes, size));
	linux_layout_init(&kernel->layout, symbols, kernel->has_btf ? &btf : &(struct btf){ 0 });
	kernel->layout.plan.has_program_files = kernel->memory->root != NULL;
	return NULL;
}

static void read_banner(struct linux_kernel *kernel, const struct kernel_copy *copy,
			const struct kallsyms *symbols)
{
	struct cursor data = copied_from(copy, kernel->text.end - copy->address);
	uint64_t address = kallsyms_address(symbols, "linux_banner");
	const uint8_t *hit = address || !data.left ? NULL
						   : memmem(data.at, data.left, BANNER_START,
							    strlen(BANNER_START));
	const char *release = kernel->banner + strlen(BANNER_START);

	if (hit)
		address = copy->address + (size_t)(hit - copy->bytes.data);
	if (!guest_memory_read(kernel->memory, address, kernel->banner, sizeof(kernel->banner)))
		return;
	kernel->banner_address = address;
	for (size_t i = 0;
	     i < sizeof(kernel->release) - 1 && isascii(release[i]) && isgraph(release[i]); i++)
		kernel->release[i] = release[i];
}

/* So that an image, given now or to report, can be checked. */
static struct error *gather_evidence(struct linux_kernel *kernel, const struct kallsyms *symbols)
{
	struct evidence_def note = { .kind = EVIDENCE_BUILD_NOTE };
	struct evidence_def entry = { .kind = EVIDENCE_SYSCALL_ENTRY,
				      .address = kallsyms_address(symbols, "entry_SYSCALL_64") };
	evidence_vec *evidence = &kernel->image.evidence;
	uint64_t start = kallsyms_address(symbols, "__start_notes");
	uint64_t size = kallsyms_address(symbols, "__stop_notes") - start;
	AUTO_FREE void *notes =
		size <= NOTES_MAX_BYTES ? guest_memory_copy(kernel->memory, start, size) : NULL;

	if (notes &&
	    notes_find_build_id(cursor_over(notes, size), 4, &note.build_id, &note.address)) {
		note.address += start;
		TRY_ALLOC(vec_push(evidence, note));
	} else if (!start && kernel->memory->link) {
		struct witness witness = { kernel->memory->link, kernel->memory->domain, evidence,
					   false };

		TRY(witness_notes(&witness, kernel->text.start));
	}
	if (evidence->len == 1)
		kernel->image.def.build_id = evidence->data[0].build_id;
	TRY_ALLOC(!entry.address || vec_push(evidence, entry));
	return NULL;
}

static void find_unwind_table(struct linux_kernel *kernel, const struct kallsyms *symbols)
{
	kernel->hypercall_page = kallsyms_address(symbols, "hypercall_page");
	kernel->orc_addresses = kallsyms_address(symbols, "__start_orc_unwind_ip");
	kernel->orc_entries = kallsyms_address(symbols, "__start_orc_unwind");
	kernel->orc_count =
		(kallsyms_address(symbols, "__stop_orc_unwind_ip") - kernel->orc_addresses) /
		sizeof(int32_t);
	/* Only the ORC unwinder has anything to set up. */
	kernel->keeps_frame_pointers =
		!kernel->orc_count && !kallsyms_address(symbols, "unwind_init");
}

struct error *linux_kernel_create(struct guest_memory *memory, struct linux_kernel **out)
{
	CLEANUP(kernel_copy_deinit)
	struct kernel_copy copy = { .memory = memory, .address = GUEST_LINUX.start };
	CLEANUP(kallsyms_deinit) struct kallsyms symbols = { 0 };

	guest_memory_forget(memory);
	TRY(find_symbols(&copy, &symbols));

	CLEANUP(linux_kernel_destroyp) struct linux_kernel *kernel = calloc(1, sizeof(*kernel));

	TRY_ALLOC(kernel);
	kernel->memory = memory;
	kernel->text = kallsyms_text(&symbols);
	kernel->idle = (struct idle_section){ kallsyms_address(&symbols, IDLE_SECTION_START),
					      kallsyms_address(&symbols, IDLE_SECTION_END) };
	kernel->symbol_count = symbols.symbols.len;
	kernel->modules = (struct guest_modules){ .memory = memory, .layout = &kernel->layout };
	guest_programs_init(&kernel->programs, memory, &kernel->layout.mappings);
	image_init(&kernel->image, LAYER_KERNEL, memory->domain, "vmlinux", REASON_NONE);
	kernel->image.def.machine = host_arch->elf_machine;
	kernel->image.def.word_size = host_arch->word_size;
	kernel->image.def.placement = PLACED_AFTER_STEXT;
	kernel->image.def.base = kernel->image.bias = kernel->text.start;
	kernel->image.symbols = &kernel->functions;

	TRY(kallsyms_functions(&symbols, &kernel->functions));
	TRY(read_layout(kernel, &copy, &symbols));
	TRY(gather_evidence(kernel, &symbols));
	read_banner(kernel, &copy, &symbols);
	find_unwind_table(kernel, &symbols);
	guest_modules_poll(&kernel->modules);
	memory->rested_at = 0;
	*out = TAKE(kernel);
	return NULL;
}

void linux_kernel_destroy(struct linux_kernel *kernel)
{
	if (!kernel)
		return;
	guest_modules_deinit(&kernel->modules);
	guest_programs_deinit(&kernel->programs);
	orc_table_deinit(&kernel->orc);
	symtab_deinit(&kernel->functions);
	image_deinit(&kernel->image);
	free(kernel);
}

void linux_kernel_post_plan(const struct linux_kernel *kernel)
{
	struct guest_plan plan = kernel->layout.plan;
	const bool has_orc = kernel->orc_was_read ? kernel->orc.count : kernel->orc_count;

	if (!plan.has_tasks && !has_orc && !kernel->keeps_frame_pointers)
		plan.stack_bytes = 0;
	guest_memory_post_plan(kernel->memory, &plan);
}

bool linux_kernel_was_replaced(struct linux_kernel *kernel)
{
	struct guest_memory *memory = kernel->memory;
	char banner[BANNER_BYTES];

	guest_memory_forget(memory);
	if (!kernel->banner_address)
		return false;
	if (guest_memory_read(memory, kernel->banner_address, banner, sizeof(banner)))
		return memcmp(banner, kernel->banner, sizeof(banner)) != 0;

	/* A guest that has ended, or may not be read just now, has changed nothing. */
	AUTO_ERROR struct error *error =
		memory->fetch(memory, kernel->banner_address & -XEN_PAGE_BYTES, 1);

	return !error && !memory->window->present[0];
}

bool linux_kernel_can_unwind(struct linux_kernel *kernel)
{
	if (!kernel->orc_was_read) {
		kernel->orc_was_read = true;
		if (orc_table_read(&kernel->orc, kernel->memory, kernel->orc_addresses,
				   kernel->orc_entries, kernel->orc_count) &&
		    !orc_detect_format(&kernel->orc, &kernel->orc_format))
			orc_table_deinit(&kernel->orc);
	}
	return kernel->orc.count || kernel->keeps_frame_pointers;
}

const char *linux_kernel_lacks(const struct linux_kernel *kernel)
{
	const struct linux_layout *layout = &kernel->layout;

	if (!kernel->has_btf)
		return "tasks, modules or programs: its kernel has no BTF that can be read; build "
		       "it "
		       "with CONFIG_DEBUG_INFO_BTF";
	if (!layout->modules.head && !layout->plan.kernel_root)
		return layout->plan.has_tasks ? "modules: its kernel has no data symbols; build it "
						"with CONFIG_KALLSYMS_ALL"
					      : "tasks, modules or programs: its kernel has no "
						"data symbols; build it with CONFIG_KALLSYMS_ALL";
	if (!layout->plan.has_tasks)
		return "tasks or programs: its kernel keeps them in a way that xprof does not know";
	if (!layout->plan.has_programs)
		return "programs: its kernel keeps their mappings in a way that xprof does not "
		       "know";
	if (layout->modules.head && !layout->modules.known)
		return "modules: its kernel keeps them in a way that xprof does not know";
	return NULL;
}
