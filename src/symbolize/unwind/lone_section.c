/* Wraps one section of call frame information in an ELF file in memory, and opens it. */
#include "lone_section.h"

#define SECTION_MAX_BYTES (256U << 20)
#define NAME_MAX_BYTES 15

#define DEFINE_WRAP(bits)                                                                          \
	static void *wrap_##bits(const char *name, struct cursor bytes, uint64_t address,          \
				 uint16_t machine, size_t *size)                                   \
	{                                                                                          \
		struct wrapper {                                                                   \
			Elf##bits##_Ehdr header;                                                   \
			Elf##bits##_Shdr sections[3];                                              \
			char names[1 + NAME_MAX_BYTES];                                            \
		} *image = calloc(1, *size = sizeof(*image) + bytes.left);                         \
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
					    .sh_size = sizeof(image->names) };                     \
		image->sections[2] = (Elf##bits##_Shdr){ .sh_name = 1,                             \
							 .sh_type = SHT_PROGBITS,                  \
							 .sh_addr = (Elf##bits##_Addr)address,     \
							 .sh_offset = sizeof(*image),              \
							 .sh_size = (uint32_t)bytes.left };        \
		memcpy(image->names + 1, name, strlen(name));                                      \
		memcpy(image + 1, bytes.at, bytes.left);                                           \
		return image;                                                                      \
	}
DEFINE_WRAP(32)
DEFINE_WRAP(64)

static struct lone_section wrap(const struct arch *arch, const char *name, struct cursor bytes,
				uint64_t address)
{
	struct lone_section section = { 0 };
	size_t size;

	if (!bytes.left || bytes.left > SECTION_MAX_BYTES)
		return section;
	elf_version(EV_CURRENT);
	section.image = (arch->word_size == 4 ? wrap_32 : wrap_64)(name, bytes, address,
								   arch->elf_machine, &size);
	section.elf = section.image ? elf_memory(section.image, size) : NULL;
	return section;
}

/* libdw would also read every other debug section of the real file. */
struct lone_section lone_debug_frame(const struct arch *arch, struct cursor bytes)
{
	struct lone_section section = wrap(arch, ".debug_frame", bytes, 0);

	if (section.elf && (section.dwarf = dwarf_begin_elf(section.elf, DWARF_C_READ, NULL)))
		section.frames = dwarf_getcfi(section.dwarf);
	return section;
}

struct lone_section lone_eh_frame(const struct arch *arch, struct cursor bytes, uint64_t address)
{
	struct lone_section section = wrap(arch, ".eh_frame", bytes, address);

	if (section.elf)
		section.frames = dwarf_getcfi_elf(section.elf);
	return section;
}

void lone_section_deinit(struct lone_section *section)
{
	if (section->dwarf)
		dwarf_end(section->dwarf);
	else
		dwarf_cfi_end(section->frames);
	elf_end(section->elf);
	free(section->image);
	*section = (struct lone_section){ 0 };
}
