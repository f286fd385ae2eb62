/* Finds those of an arm64 kernel's variables that Debian's builds have no symbols for. */
#include "layout_aarch64.h"

#include <elf.h>

#include <xprof/arch/aarch64_guest.h>

#include "inference.h"

#define CORE_INFO_START "OSRELEASE="

/* Their offsets in BTF count from there. These few are exported, so their addresses are known. */
static uint64_t find_per_cpu_origin(const struct kallsyms *symbols, const struct btf *btf)
{
	static const char *const exported[] = { "kernel_cpustat", "kstat", "irq_stat" };
	uint64_t address;
	uint32_t offset;

	for (size_t i = 0; i < ARRAY_LEN(exported); i++)
		if (kallsyms_find(symbols, exported[i], &address) &&
		    btf_variable(btf, exported[i], &offset))
			return address - offset;
	return kallsyms_address(symbols, "__per_cpu_start");
}

static bool find_per_cpu(const struct guest_plan *plan, const struct kallsyms *symbols,
			 const struct btf *btf, const char *name, uint64_t *place)
{
	uint32_t offset;

	if (kallsyms_find(symbols, name, place))
		*place -= plan->cpu_area_origin;
	else if (btf_variable(btf, name, &offset))
		*place = offset;
	else
		return false;
	return true;
}

static bool find_saved_registers(struct guest_plan *plan, const struct btf *btf)
{
	uint32_t size;

	if (!btf_size(btf, "pt_regs", &size) || size > plan->stack_bytes)
		return false;
	plan->user_sp = plan->stack_bytes - size + AARCH64_SP * (uint32_t)sizeof(uint64_t);
	plan->user_fp = plan->stack_bytes - size + AARCH64_FP * (uint32_t)sizeof(uint64_t);
	return btf_offset(btf, "task_struct.thread.cpu_context.sp", &plan->saved_sp) &&
	       btf_offset(btf, "task_struct.thread.cpu_context.fp", &plan->threads.saved_fp) &&
	       btf_offset(btf, "task_struct.thread.cpu_context.pc", &plan->threads.saved_ip);
}

/* Xen does not give the register that leads to a CPU's own area. */
void linux_layout_amend_aarch64(struct linux_layout *layout, const struct kallsyms *symbols,
				const struct btf *btf, uint8_t page_bits)
{
	struct guest_plan *plan = &layout->plan;
	uint32_t within;

	page_bits = MIN(MAX(page_bits, XEN_PAGE_BITS), 16);
	layout->mappings.extra_page_bits = page_bits - XEN_PAGE_BITS;
	plan->stack_bytes = MAX(plan->stack_bytes, 1U << page_bits);
	plan->kernel_root = kallsyms_address(symbols, "_stext");
	plan->cpu_area_origin = find_per_cpu_origin(symbols, btf);
	plan->cpu_areas = kallsyms_address(symbols, "__per_cpu_offset");
	plan->has_tasks = plan->cpu_area_origin && plan->cpu_areas &&
			  find_per_cpu(plan, symbols, btf, "__entry_task", &plan->current_task) &&
			  find_saved_registers(plan, btf) && linux_layout_find_task(plan, btf);
	if (!plan->has_tasks)
		plan->cpu_areas = 0;
	if (find_per_cpu(plan, symbols, btf, "runqueues", &plan->switches) &&
	    btf_offset(btf, "rq.nr_switches", &within))
		plan->switches += within;
	else
		plan->switches = 0;
	linux_layout_plan_programs(layout, symbols, btf);
}

/* The one 64-bit shared object among the kernel's constants. It ends with its section headers. */
static void find_vdso(struct mapping_layout *at, const struct kernel_copy *copy, uint64_t from)
{
	Elf64_Ehdr header;
	size_t count = 0;

	for (uint64_t page = from & -XEN_PAGE_BYTES;; page += XEN_PAGE_BYTES) {
		struct cursor bytes = kernel_copy_from(copy, page);

		cursor_read(&bytes, sizeof(header), &header);
		if (bytes.failed)
			break;
		if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN ||
		    header.e_machine != EM_AARCH64)
			continue;
		at->only_vdso = count++ ? 0 : page;
		at->only_vdso_bytes = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
	}
}

static uint64_t number_in(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? strtoull(found + strlen(key), NULL, 0) : 0;
}

/* By the text that the kernel keeps for those who read its crash dumps. */
static bool read_core_info(struct mapping_layout *at, struct guest_memory *memory, uint64_t pointer)
{
	char text[XEN_PAGE_BYTES + 1] = "";

	if (!guest_memory_read(memory, guest_memory_u64(memory, pointer), text, XEN_PAGE_BYTES) ||
	    strncmp(text, CORE_INFO_START, strlen(CORE_INFO_START)) != 0)
		return false;

	const uint64_t bits = number_in(text, "\nNUMBER(VA_BITS)=");

	at->page_array = number_in(text, "\nNUMBER(VMEMMAP_START)=");
	at->vmalloc_end = number_in(text, "\nNUMBER(VMALLOC_END)=");
	at->direct_map = bits && bits < 64 ? UINT64_MAX << bits : 0;
	return true;
}

void mapping_layout_search_aarch64(struct mapping_layout *at, const struct kernel_copy *copy,
				   const struct kallsyms *symbols, const struct symtab *functions)
{
	uint64_t variables[MAX_REFERENCES];
	const size_t count =
		infer_references(copy->memory, functions,
				 kallsyms_address(symbols, "vmcoreinfo_append_str"), variables);

	for (size_t i = 0; i < count && !read_core_info(at, copy->memory, variables[i]); i++)
		continue;
	find_vdso(at, copy, kallsyms_text(symbols).end);
}
