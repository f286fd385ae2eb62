/* Finds Linux's symbols, BTF and ORC table in a guest's memory. */
#include "kernel.h"

#include <ctype.h>

#include "elf/notes.h"
#include "exports.h"
#include "guest/evidence.h"
#include "inference.h"
#include "layout_aarch64.h"

#define MIN_BTF_BYTES (64U << 10)
#define NOTES_MAX_BYTES (64U << 10)

DEFINE_CLEANUP(linux_kernel)

/* Without data symbols it is known by its header, somewhere after the code. */
static void search_for_btf(const struct kernel_copy *copy, uint64_t from, uint64_t *address,
			   uint64_t *size)
{
	static const char magic[] = { '\x9f', '\xeb', 1, 0 };

	for (struct cursor rest = kernel_copy_from(copy, from); rest.left && *size < MIN_BTF_BYTES;
	     cursor_take(&rest, 1)) {
		const uint8_t *hit = memmem(rest.at, rest.left, magic, sizeof(magic));

		if (!hit)
			break;
		cursor_take(&rest, (size_t)(hit - rest.at));
		*address = kernel_copy_address_of(copy, hit);
		*size = btf_length(rest);
	}
}

/* Without CONFIG_KALLSYMS_ALL, some variables can be found by other means. */
static struct error *add_data_symbols(const struct linux_kernel *kernel, struct kernel_copy *copy,
				      struct kallsyms *symbols)
{
	TRY(kernel_copy_finish(copy));
	TRY(exports_add(symbols, copy, kernel->text));

	const uint64_t modules = infer_module_list(kernel->memory, symbols, &kernel->functions);

	return modules ? kallsyms_add(symbols, modules, 'd', "modules") : NULL;
}

static void read_layout(struct linux_kernel *kernel, const struct kernel_copy *copy,
			const struct kallsyms *symbols)
{
	CLEANUP(btf_deinit) struct btf btf = { 0 };
	uint64_t address = kallsyms_address(symbols, "__start_BTF");
	uint64_t size = kallsyms_address(symbols, "__stop_BTF") - address;

	if (!address && !kernel->has_data_symbols)
		search_for_btf(copy, kernel->text.end, &address, &size);

	AUTO_FREE void *bytes = size && size <= BTF_MAX_BYTES
					? guest_memory_copy(kernel->memory, address, size)
					: NULL;

	kernel->has_btf = bytes && btf_init(&btf, cursor_over(bytes, size));
	linux_layout_init(&kernel->layout, symbols, kernel->has_btf ? &btf : &(struct btf){ 0 });
	if (kernel->is_arm64) {
		linux_layout_amend_aarch64(&kernel->layout, symbols,
					   kernel->has_btf ? &btf : &(struct btf){ 0 },
					   kernel->page_bits);
		mapping_layout_search_aarch64(&kernel->layout.mappings, copy, symbols,
					      &kernel->functions);
	}
	if (!kernel->has_btf) {
		infer_tasks(&kernel->layout.plan, kernel->memory, symbols);
		infer_modules(&kernel->layout.modules, kernel->memory);
	}
}

static void read_banner(struct linux_kernel *kernel, const struct kernel_copy *copy,
			const struct kallsyms *symbols)
{
	struct cursor data = kernel_copy_from(copy, kernel->text.end);
	uint64_t address = kallsyms_address(symbols, "linux_banner");
	const uint8_t *hit = address || !data.left ? NULL
						   : memmem(data.at, data.left, BANNER_START,
							    strlen(BANNER_START));
	const char *release = kernel->banner + strlen(BANNER_START);

	if (hit)
		address = kernel_copy_address_of(copy, hit);
	if (!guest_memory_read(kernel->memory, address, kernel->banner, sizeof(kernel->banner)))
		return;
	kernel->banner_address = address;
	for (size_t i = 0;
	     i < sizeof(kernel->release) - 1 && isascii(release[i]) && isgraph(release[i]); i++)
		kernel->release[i] = release[i];
}

static uint64_t find_system_call_entry(const struct kallsyms *symbols)
{
	static const char *const names[] = { "entry_SYSCALL_64", "system_call", "vectors" };
	uint64_t address = 0;

	for (size_t i = 0; i < ARRAY_LEN(names) && !address; i++)
		address = kallsyms_address(symbols, names[i]);
	return address;
}

/* So that an image, given now or to report, can be checked. */
static struct error *gather_evidence(struct linux_kernel *kernel, const struct kallsyms *symbols)
{
	struct evidence_def note = { .kind = EVIDENCE_BUILD_NOTE };
	struct evidence_def entry = { .kind = EVIDENCE_SYSCALL_ENTRY,
				      .address = find_system_call_entry(symbols) };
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

static void find_unwind_table(struct linux_kernel *kernel, const struct kernel_copy *copy,
			      const struct kallsyms *symbols)
{
	const uint64_t data = kernel->text.end & -sizeof(int32_t);

	kernel->hypercall_page = kallsyms_address(symbols, "hypercall_page");
	kernel->orc_addresses = kallsyms_address(symbols, "__start_orc_unwind_ip");
	kernel->orc_entries = kallsyms_address(symbols, "__start_orc_unwind");
	kernel->orc_count =
		(kallsyms_address(symbols, "__stop_orc_unwind_ip") - kernel->orc_addresses) /
		sizeof(int32_t);
	/* Only the ORC unwinder has anything to set up. */
	if (!kernel->orc_count && kallsyms_address(symbols, "unwind_init")) {
		kernel->orc_count = orc_table_search(kernel_copy_from(copy, data), data,
						     &kernel->text, &kernel->orc_addresses);
		kernel->orc_entries = kernel->orc_addresses + kernel->orc_count * sizeof(int32_t);
	}
	frame_pointers_init(&kernel->frame_pointers, kernel->memory, symbols);
	kernel->frame_pointers.are_kept |= kernel->is_arm64;
}

struct error *linux_kernel_create(struct guest_memory *memory, struct linux_kernel **out,
				  bool *saw_linux)
{
	CLEANUP(kernel_copy_deinit) struct kernel_copy copy = kernel_copy_of(memory);
	CLEANUP(kallsyms_deinit) struct kallsyms symbols = { 0 };

	guest_memory_forget(memory);
	*out = NULL;
	TRY(kernel_copy_find_symbols(&copy, &symbols));
	*saw_linux = copy.has_banner;
	if (!symbols.symbols.len)
		return NULL;

	CLEANUP(linux_kernel_destroyp) struct linux_kernel *kernel = calloc(1, sizeof(*kernel));

	TRY_ALLOC(kernel);
	kernel->memory = memory;
	kernel->text = kallsyms_text(&symbols);
	kernel->is_arm64 = arch_by_linux_address(kernel->text.start)->elf_machine == EM_AARCH64;
	kernel->page_bits = memory->window->page_bits;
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
	image_init(&kernel->trampoline, LAYER_KERNEL, memory->domain, "[kpti]", REASON_NONE);
	kernel->trampoline.located = (struct symbol_def){ .size = 1, .name = "[entry trampoline]" };

	TRY(kallsyms_functions(&symbols, &kernel->functions));
	kernel->has_modules = kallsyms_address(&symbols, "print_modules");
	kernel->has_data_symbols = kallsyms_address(&symbols, "init_task");
	if (!kernel->has_data_symbols)
		TRY(add_data_symbols(kernel, &copy, &symbols));
	read_layout(kernel, &copy, &symbols);
	TRY(gather_evidence(kernel, &symbols));
	read_banner(kernel, &copy, &symbols);
	find_unwind_table(kernel, &copy, &symbols);
	guest_modules_poll(&kernel->modules);
	guest_bpf_init(&kernel->bpf, memory, &kernel->layout.bpf);
	memory->rested_at = 0;
	*out = TAKE(kernel);
	return NULL;
}

void linux_kernel_destroy(struct linux_kernel *kernel)
{
	if (!kernel)
		return;
	guest_modules_deinit(&kernel->modules);
	guest_bpf_deinit(&kernel->bpf);
	guest_programs_deinit(&kernel->programs);
	orc_table_deinit(&kernel->orc);
	frame_pointers_deinit(&kernel->frame_pointers);
	code_cache_deinit(&kernel->code);
	image_deinit(&kernel->trampoline);
	symtab_deinit(&kernel->functions);
	image_deinit(&kernel->image);
	free(kernel);
}

void linux_kernel_post_plan(const struct linux_kernel *kernel)
{
	struct guest_plan plan = kernel->layout.plan;
	const bool has_orc = kernel->orc_was_read ? kernel->orc.count : kernel->orc_count;

	if (!plan.has_tasks && !has_orc && !kernel->frame_pointers.are_kept)
		plan.stack_bytes = 0;
	plan.banner = kernel->banner_address;
	guest_memory_post_plan(kernel->memory, &plan);
	/* The broker finds the kernel's own page table at a read, which a blocked guest never
	 * causes. */
	if (plan.kernel_root)
		error_destroy(kernel->memory->fetch(kernel->memory,
						    plan.kernel_root & -XEN_PAGE_BYTES, 1));
}

bool linux_kernel_find_function(const struct linux_kernel *kernel, uint64_t address,
				struct symbol_def *symbol)
{
	if (address < GUEST_LINUX.start)
		return false;
	if (symtab_find(&kernel->functions, address, symbol))
		return true;
	vec_each(module, &kernel->modules.list)
		if (symtab_find(&(*module)->symbols, address, symbol))
			return true;
	return false;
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

/* Until Linux 5.1 the entries were aligned to 6 bytes, which a search for the table cannot see. */
static void read_orc(struct linux_kernel *kernel)
{
	kernel->orc_was_read = true;
	for (uint64_t gap = 0; gap < ORC_ENTRY_BYTES; gap += 2) {
		if (!orc_table_read(&kernel->orc, kernel->memory, kernel->orc_addresses,
				    kernel->orc_entries + gap, kernel->orc_count) ||
		    orc_detect_format(&kernel->orc, &kernel->orc_format))
			return;
		orc_table_deinit(&kernel->orc);
	}
}

bool linux_kernel_can_unwind(struct linux_kernel *kernel)
{
	if (!kernel->orc_was_read)
		read_orc(kernel);
	return kernel->orc.count || kernel->frame_pointers.are_kept;
}

static const char *why_it_lacks(const struct linux_kernel *kernel)
{
	if (!kernel->has_btf)
		return "its kernel has no BTF that can be read; build it with "
		       "CONFIG_DEBUG_INFO_BTF";
	return kernel->has_data_symbols
		       ? "its kernel keeps them in a way that xprof does not know"
		       : "its kernel has no data symbols; build it with CONFIG_KALLSYMS_ALL";
}

const char *linux_kernel_lacks(struct linux_kernel *kernel)
{
	static const char *const lists[2][3] = {
		{ NULL, "programs", "tasks or programs" },
		{ "modules", "modules or programs", "tasks, modules or programs" },
	};
	const struct linux_layout *layout = &kernel->layout;
	const char *list = lists[kernel->has_modules && !layout->modules.known]
				[!layout->plan.has_tasks + !layout->plan.has_programs];

	return list ? image_text(&kernel->image, "%s: %s", list, why_it_lacks(kernel)) : NULL;
}
