/* Has libdw read an image's call frame information, and compiles its frames into rules. */
#include "cfi.h"

#include <dwarf.h>
#include <string.h>

#define DEBUG_FRAME_MAX_BYTES (256U << 20)

static const struct cfi_rule no_rule;

static const Elf_Data *read_debug_frame(const struct elf_file *file)
{
	GElf_Shdr header;

	if (!file || !file->elf)
		return NULL;
	return elf_file_section_data(file, elf_file_section(file, ".debug_frame", &header));
}

/* libdw reads every debug section of a file that it opens, so it gets a file with this one only. */
#define DEFINE_WRAP(bits)                                                                          \
	static void *wrap_section_##bits(const Elf_Data *data, uint16_t machine, size_t *size)     \
	{                                                                                          \
		static const char names[] = "\0.debug_frame";                                      \
		struct wrapper {                                                                   \
			Elf##bits##_Ehdr header;                                                   \
			Elf##bits##_Shdr sections[3];                                              \
			char names[16];                                                            \
		} *image = calloc(1, *size = sizeof(*image) + data->d_size);                       \
		if (!image)                                                                        \
			return NULL;                                                               \
		image->header = (Elf##bits##_Ehdr){ .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2,        \
								 ELFMAG3, ELFCLASS##bits,          \
								 ELFDATA2LSB, EV_CURRENT },        \
						    .e_type = ET_EXEC,                             \
						    .e_machine = machine,                          \
						    .e_version = EV_CURRENT,                       \
						    .e_shoff = offsetof(struct wrapper, sections), \
						    .e_shentsize = sizeof(image->sections[0]),     \
						    .e_shnum = 3,                                  \
						    .e_shstrndx = 1 };                             \
		image->sections[1] =                                                               \
			(Elf##bits##_Shdr){ .sh_type = SHT_STRTAB,                                 \
					    .sh_offset = offsetof(struct wrapper, names),          \
					    .sh_size = sizeof(names) };                            \
		image->sections[2] = (Elf##bits##_Shdr){ .sh_name = 1,                             \
							 .sh_type = SHT_PROGBITS,                  \
							 .sh_offset = sizeof(*image),              \
							 .sh_size = (uint32_t)data->d_size };      \
		memcpy(image->names, names, sizeof(names));                                        \
		memcpy(image + 1, data->d_buf, data->d_size);                                      \
		return image;                                                                      \
	}
DEFINE_WRAP(32)
DEFINE_WRAP(64)

static void load_debug_frame(struct cfi *cfi, const Elf_Data *data)
{
	size_t size;

	if (!data || !data->d_buf || data->d_size > DEBUG_FRAME_MAX_BYTES)
		return;
	cfi->debug_image = (cfi->arch->word_size == 4 ? wrap_section_32 : wrap_section_64)(
		data, cfi->arch->elf_machine, &size);
	if (cfi->debug_image && (cfi->debug_elf = elf_memory(cfi->debug_image, size)) &&
	    (cfi->debug_dwarf = dwarf_begin_elf(cfi->debug_elf, DWARF_C_READ, NULL)))
		cfi->debug_frame = dwarf_getcfi(cfi->debug_dwarf);
}

void cfi_load(struct cfi *cfi, const struct elf_file *file, const struct elf_file *debug)
{
	size_t size;
	GElf_Shdr header;

	cfi->arch = arch_by_elf_machine(file->machine);
	if (!cfi->arch->registers.count || cfi->arch->word_size != file->word_size)
		return;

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
	elf_cntl(cfi->elf, ELF_C_FDDONE);
	load_debug_frame(cfi, read_debug_frame(file) ?: read_debug_frame(debug));

	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at));) {
		const char *name =
			gelf_getshdr(at, &header) ? elf_file_section_name(file, &header) : "";

		if ((strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0) &&
		    !vec_push(&cfi->stubs, (struct segment){ 0, header.sh_addr, header.sh_size }))
			break;
	}
}

void cfi_deinit(struct cfi *cfi)
{
	map_each(entry, &cfi->rules)
		free(((const struct cfi_rule *)(uintptr_t)entry->value)->general);
	map_deinit(&cfi->rules);
	arena_deinit(&cfi->arena);
	vec_deinit(&cfi->stubs);
	dwarf_cfi_end(cfi->eh_frame);
	elf_end(cfi->elf);
	dwarf_end(cfi->debug_dwarf);
	elf_end(cfi->debug_elf);
	free(cfi->debug_image);
	*cfi = (struct cfi){ 0 };
}

static bool fits_offset(Dwarf_Word offset)
{
	return (int64_t)offset == (int32_t)offset;
}

/* False if the register has a rule that is not "saved at the CFA plus an offset". */
static bool compile_register(Dwarf_Frame *frame, uint8_t number, uint8_t ip, struct cfi_rule *rule)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) < 0)
		return false;
	if (!count) {
		rule->is_outermost |= number == ip && ops;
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
			simple &= compile_register(frame, number, numbers->ip, rule);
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
					   .saved_count = 1,
					   .saved = { { -pushed, cfi->arch->registers.ip } } };
		return true;
	}
	return false;
}

static bool compile(const struct cfi *cfi, uint64_t address, struct cfi_rule *rule)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;

	*rule = (struct cfi_rule){ 0 };
	if ((!cfi->eh_frame || dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) < 0) &&
	    (!cfi->debug_frame || dwarf_cfi_addrframe(cfi->debug_frame, address, &frame) < 0))
		return describe_stub(cfi, address, rule);
	if (dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame) !=
	    cfi->arch->registers.return_address)
		return false;
	if (!compile_frame(frame, &cfi->arch->registers, rule))
		rule->general = TAKE(frame);
	return true;
}

const struct cfi_rule *cfi_find(struct cfi *cfi, uint64_t address)
{
	const struct cfi_rule *known = map_get_pointer(&cfi->rules, address);
	struct cfi_rule rule;

	if (known)
		return known == &no_rule ? NULL : known;
	if (!compile(cfi, address, &rule)) {
		/* If this fails, the search is only made again. */
		bool remembered __attribute__((unused)) =
			map_put_pointer(&cfi->rules, address, &no_rule);

		return NULL;
	}

	size_t size = offsetof(struct cfi_rule, saved) + rule.saved_count * sizeof(rule.saved[0]);
	struct cfi_rule *kept = arena_alloc(&cfi->arena, size);

	if (kept && map_put_pointer(&cfi->rules, address, kept))
		return memcpy(kept, &rule, size);
	free(rule.general);
	return NULL;
}
