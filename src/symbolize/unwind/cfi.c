/* Has libdw read an image's call frame information, and compiles its frames into rules. */
#include "cfi.h"

#include <dwarf.h>
#include <string.h>

#include "go/frames.h"
#include "go/locate.h"

#define STRETCH_BYTES 256
#define MAX_KEPT_ENTRIES 1024

static const struct cfi_rule no_rule;

static bool choose_arch(struct cfi *cfi, uint32_t machine, uint32_t word_size)
{
	cfi->arch = arch_by_elf_machine(machine);
	return cfi->arch->registers.count && cfi->arch->word_size == word_size;
}

/* The file is closed by now, and libelf has kept the sections that libdw read. */
static bool read_kept_sections(void *context, uint64_t offset, void *to, size_t size)
{
	const struct cfi *cfi = context;

	for (size_t i = 0; i < ARRAY_LEN(cfi->kept); i++)
		if (file_reader_read(&cfi->kept[i].bytes, offset - cfi->kept[i].offset, to, size))
			return true;
	return false;
}

/* libdw does not tell where a function begins and ends. */
static void keep_bounds(struct cfi *cfi, const struct elf_file *file)
{
	static const char *const names[ARRAY_LEN(cfi->kept)] = { ".eh_frame_hdr", ".eh_frame" };
	GElf_Shdr header;

	error_destroy(sparse_elf_init(&cfi->sparse, elf_file_reader(file)));
	cfi->sparse.reader = (struct file_reader){ read_kept_sections, cfi, UINT64_MAX };
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		Elf_Scn *section = elf_file_section(file, names[i], &header);
		const Elf_Data *data =
			section ? elf_rawdata(elf_getscn(cfi->elf, elf_ndxscn(section)), NULL)
				: NULL;

		if (data && data->d_buf)
			cfi->kept[i] = (struct kept_section){
				header.sh_offset, file_reader_over(data->d_buf, data->d_size)
			};
	}
	if (elf_file_section(file, ".eh_frame", &header))
		cfi->list =
			(struct eh_list){ .next = header.sh_addr,
					  .end = saturating_add(header.sh_addr, header.sh_size) };
}

void cfi_load(struct cfi *cfi, const struct elf_file *file, const struct elf_file *debug)
{
	size_t size;
	GElf_Shdr header;

	if (!choose_arch(cfi, file->machine, file->word_size))
		return;
	go_table_load(&cfi->go, file);

	/* A handle of its own, so that nothing but these sections stays in memory. */
	if (file->fd >= 0) {
		cfi->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	} else {
		char *bytes = elf_rawfile(file->elf, &size);

		cfi->elf = bytes ? elf_memory(bytes, size) : NULL;
	}
	if (!cfi->elf)
		return;
	cfi->eh_frame = dwarf_getcfi_elf(cfi->elf);
	keep_bounds(cfi, file);
	elf_cntl(cfi->elf, ELF_C_FDDONE);

	const struct cursor own = elf_file_contents(file, ".debug_frame");

	cfi->debug_frame = lone_debug_frame(
		cfi->arch, own.left ? own : elf_file_contents(debug, ".debug_frame"));
	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at));) {
		const char *name =
			gelf_getshdr(at, &header) ? elf_file_section_name(file, &header) : "";

		if ((strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0) &&
		    !vec_push(&cfi->stubs, (struct segment){ 0, header.sh_addr, header.sh_size }))
			break;
	}
}

static bool read_source(void *context, uint64_t offset, void *to, size_t size)
{
	struct cfi *cfi = context;
	const bool is_there = file_reader_read(&cfi->source, offset, to, size);

	cfi->met_hole |= !is_there;
	return is_there;
}

struct error *cfi_load_sparse(struct cfi *cfi, struct file_reader reader)
{
	cfi->source = reader;
	TRY(sparse_elf_init(&cfi->sparse, (struct file_reader){ read_source, cfi, reader.size }));
	if (!choose_arch(cfi, cfi->sparse.machine, cfi->sparse.word_size))
		cfi->arch = &arch_unknown;
	return NULL;
}

void cfi_find_go_table(struct cfi *cfi)
{
	cfi->met_hole = false;
	cfi->lacks_go_table =
		!cfi->go.version && !go_table_locate(&cfi->go, &cfi->sparse) && cfi->met_hole;
}

bool cfi_find_function(struct cfi *cfi, uint64_t address, struct symbol_def *symbol)
{
	CLEANUP(eh_entry_deinit) struct eh_entry entry = { 0 };
	struct go_function function;

	if (go_table_find(&cfi->go, address, &function)) {
		const bool has_name = go_table_name(&cfi->go, function.name, &cfi->name);

		*symbol = (struct symbol_def){ .start = function.start,
					       .size = function.end - function.start,
					       .name = has_name ? buffer_string(&cfi->name) : "" };
		return true;
	}
	if (!eh_frame_find(&cfi->sparse, &cfi->list, address, &entry))
		return false;
	*symbol = (struct symbol_def){ .start = entry.start, .size = entry.size, .name = "" };
	return true;
}

void cfi_deinit(struct cfi *cfi)
{
	map_each(entry, &cfi->rules)
		free(((const struct cfi_rule *)(uintptr_t)entry->value)->general);
	map_deinit(&cfi->rules);
	map_deinit(&cfi->nearby);
	arena_deinit(&cfi->arena);
	vec_deinit(&cfi->stubs);
	dwarf_cfi_end(cfi->eh_frame);
	elf_end(cfi->elf);
	lone_section_deinit(&cfi->debug_frame);
	go_table_deinit(&cfi->go);
	sparse_elf_deinit(&cfi->sparse);
	eh_list_deinit(&cfi->list);
	vec_each(entry, &cfi->entries)
		lone_section_deinit(entry);
	vec_deinit(&cfi->entries);
	buffer_deinit(&cfi->name);
	*cfi = (struct cfi){ 0 };
}

static bool fits_offset(Dwarf_Word offset)
{
	return (int64_t)offset == (int32_t)offset;
}

/* False if the register has a rule that is not "saved at the CFA plus an offset". */
static bool compile_register(Dwarf_Frame *frame, uint8_t number, uint8_t return_address,
			     struct cfi_rule *rule)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) < 0)
		return false;
	if (!count) {
		rule->is_outermost |= number == return_address && ops;
		return true;
	}
	if (count > 2 || ops[0].atom != DW_OP_call_frame_cfa ||
	    (count == 2 && (ops[1].atom != DW_OP_plus_uconst || !fits_offset(ops[1].number))) ||
	    rule->saved_count == MAX_SAVED_REGISTERS)
		return false;
	rule->saved[rule->saved_count++] =
		(struct saved_register){ count == 2 ? (int32_t)ops[1].number : 0, number };
	return true;
}

static bool is_cfa_itself(Dwarf_Frame *frame, uint8_t number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	return dwarf_frame_register(frame, number, room, &ops, &count) == 0 &&
	       (!count || (count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
			   ops[1].atom == DW_OP_stack_value));
}

static bool compile_frame(Dwarf_Frame *frame, const struct arch_registers *numbers,
			  struct cfi_rule *rule)
{
	bool simple = is_cfa_itself(frame, numbers->sp);
	Dwarf_Op *ops;
	size_t count;

	for (uint8_t number = 0; number < numbers->count; number++)
		if (number != numbers->sp)
			simple &= compile_register(frame, number, numbers->return_address, rule);
	if (dwarf_frame_cfa(frame, &ops, &count) < 0 || count != 1 || ops->atom != DW_OP_bregx ||
	    ops->number >= numbers->count || !fits_offset(ops->number2))
		return false;
	rule->cfa_register = (uint8_t)ops->number;
	rule->cfa_offset = (int32_t)ops->number2;
	return simple;
}

/* Some linkers describe no stubs. One that only jumps has the stack as the call left it. */
static bool describe_stub(const struct cfi *cfi, uint64_t address, struct cfi_rule *rule)
{
	vec_each(stubs, &cfi->stubs) {
		if (address - stubs->address >= stubs->size)
			continue;

		const int32_t pushed = cfi->arch->frames.pushed_by_call;

		*rule = (struct cfi_rule){ .cfa_register = cfi->arch->registers.sp,
					   .cfa_offset = pushed,
					   .is_frameless = !pushed,
					   .saved_count = pushed != 0,
					   .saved = { { -pushed, cfi->arch->registers.ip } } };
		return true;
	}
	return false;
}

/* A function that aligns its stack has a general rule, and a copy of its return address there. */
static bool keeps_frame_pointer(Dwarf_Frame *frame, const struct arch *arch,
				const struct cfi_rule *rule)
{
	const uint8_t fp = arch->registers.fp;
	Dwarf_Op room[3], *ops;
	size_t count;

	/* Its tables go by the stack pointer all the same, and the record is anywhere in the frame.
	 */
	if (arch_has_link_register(arch)) {
		const struct saved_register *record = cfi_rule_saves(rule, fp);
		const struct saved_register *link =
			cfi_rule_saves(rule, arch->registers.return_address);

		return record && link &&
		       (int64_t)link->offset - record->offset == arch->frames.saved_ip;
	}
	if (!rule->general)
		return rule->cfa_register == fp && rule->cfa_offset == arch->frames.caller_sp;
	return dwarf_frame_register(frame, fp, room, &ops, &count) == 0 && count &&
	       ops[count - 1].atom == DW_OP_breg0 + fp &&
	       ops[count - 1].number == arch->frames.saved_fp;
}

static bool is_frameless(const struct arch *arch, const struct cfi_rule *rule)
{
	if (rule->general)
		return false;
	if (arch_has_link_register(arch))
		return !rule->is_outermost && !cfi_rule_saves(rule, arch->registers.return_address);
	return rule->cfa_register == arch->registers.sp &&
	       rule->cfa_offset <= arch->frames.pushed_by_call;
}

static bool compile_from(Dwarf_CFI *frames, const struct arch *arch, uint64_t address,
			 struct cfi_rule *rule)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;

	*rule = (struct cfi_rule){ 0 };
	if (!frames || dwarf_cfi_addrframe(frames, address, &frame) < 0 ||
	    dwarf_frame_info(frame, NULL, &rule->until, &rule->is_signal_frame) !=
		    arch->registers.return_address)
		return false;
	/* libdw gives too early a start for a row that follows a restored state. */
	rule->from = address;
	if (!compile_frame(frame, &arch->registers, rule))
		rule->general = frame;
	rule->keeps_frame_pointer = keeps_frame_pointer(frame, arch, rule);
	rule->is_frameless = is_frameless(arch, rule);
	if (rule->general)
		frame = NULL;
	return true;
}

bool cfi_compile_bytes(const struct arch *arch, struct cursor frames, uint64_t frames_address,
		       uint64_t address, struct cfi_rule *rule)
{
	CLEANUP(lone_section_deinit)
	struct lone_section section = lone_eh_frame(arch, frames, frames_address);
	const bool is_simple = compile_from(section.frames, arch, address, rule) && !rule->general;

	free(TAKE(rule->general));
	return is_simple;
}

static bool compile_entry(struct cfi *cfi, const struct eh_entry *entry, uint64_t address,
			  struct cfi_rule *rule)
{
	struct lone_section section = lone_eh_frame(
		cfi->arch, cursor_over(entry->bytes.data, entry->bytes.len), entry->address);
	const bool is_compiled = compile_from(section.frames, cfi->arch, address, rule);
	const bool is_needed = is_compiled && rule->general;

	if (is_needed && cfi->entries.len < MAX_KEPT_ENTRIES && vec_push(&cfi->entries, section))
		return true;
	free(TAKE(rule->general));
	lone_section_deinit(&section);
	return is_compiled && !is_needed;
}

/* Go's table comes first, as its DWARF does not tell where stacks are switched. */
static bool compile(struct cfi *cfi, uint64_t address, struct cfi_rule *rule)
{
	CLEANUP(eh_entry_deinit) struct eh_entry entry = { 0 };

	cfi->met_hole = cfi->lacks_go_table;
	if (cfi->go.version && go_frame_rule(&cfi->go, cfi->arch, address, rule))
		return true;
	if (cfi->source.read)
		return cfi->arch->registers.count &&
		       eh_frame_find(&cfi->sparse, &cfi->list, address, &entry) &&
		       compile_entry(cfi, &entry, address, rule);
	return compile_from(cfi->eh_frame, cfi->arch, address, rule) ||
	       compile_from(cfi->debug_frame.frames, cfi->arch, address, rule) ||
	       describe_stub(cfi, address, rule);
}

const struct cfi_rule *cfi_find(struct cfi *cfi, uint64_t address)
{
	const struct cfi_rule *known = map_get_pointer(&cfi->rules, address);
	struct cfi_rule rule;

	cfi->met_hole = false;
	if (known)
		return known == &no_rule ? NULL : known;
	known = map_get_pointer(&cfi->nearby, address / STRETCH_BYTES);
	if (known && known->from <= address && address < known->until)
		return known;
	if (!compile(cfi, address, &rule)) {
		/* If this fails, the search is only made again. A hole may yet be filled. */
		bool remembered __attribute__((unused)) =
			!cfi->met_hole && map_put_pointer(&cfi->rules, address, &no_rule);

		return NULL;
	}

	size_t size = offsetof(struct cfi_rule, saved) + rule.saved_count * sizeof(rule.saved[0]);
	struct cfi_rule *kept = arena_alloc(&cfi->arena, size);

	if (!kept || !map_put_pointer(&cfi->rules, address, kept)) {
		free(rule.general);
		return NULL;
	}
	memcpy(kept, &rule, size);

	bool is_shared __attribute__((unused)) =
		rule.until && map_put_pointer(&cfi->nearby, address / STRETCH_BYTES, kept);

	return kept;
}
