/* Gets a copy of the vDSO, and names the functions that its entry points jump to. */
#include "vdso.h"

#include <dwarf.h>
#include <sys/auxv.h>

#include <xprof/base/cursor.h>

#define VDSO_MAX_BYTES (1U << 20)
#define MAX_ENTRIES 64
#define MAX_JUMP_BYTES 16

static struct error *ask_for_copy(const struct file_finder *finder, const struct sighting *sighting,
				  struct buffer *bytes)
{
	struct request request = { .type = REQUEST_COPY_VDSO,
				   .task = sighting->task,
				   .address = sighting->start,
				   .size = sighting->size };
	AUTO_ERROR struct error *error = broker_read(finder->link, &request, VDSO_MAX_BYTES, bytes);

	if ((!error && bytes->len) || !sighting->in_compat_process)
		return TAKE(error);

	/* A short program can end before the resolver hears of it. */
	request.type = REQUEST_COPY_I386_VDSO;
	bytes->len = 0;
	return broker_read(finder->link, &request, VDSO_MAX_BYTES, bytes);
}

struct error *vdso_open(const struct file_finder *finder, struct mapped_file *file,
			const struct sighting *sighting)
{
	const Elf64_Ehdr *own = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	const struct build_id *wanted = &file->program.image.def.build_id;
	AUTO_BUFFER struct buffer bytes = { 0 };

	/* Every 64-bit process of one boot has the same one. */
	if (own && sighting->start > UINT32_MAX)
		buffer_append(&bytes, own, own->e_shoff + (size_t)own->e_shnum * own->e_shentsize);
	else
		TRY(ask_for_copy(finder, sighting, &bytes));
	if (!bytes.len)
		return error_new("its process has ended");

	void *copy = arena_copy(&file->program.image.strings, bytes.data, bytes.len);

	TRY_ALLOC(copy);
	TRY(elf_file_init_memory(&file->program.elf, copy, bytes.len));
	if (origin_is_past(&finder->origin) &&
	    !(wanted->size && build_id_equal(wanted, &file->program.elf.build_id)))
		return error_new("this machine's is not known to be the same");
	return NULL;
}

/* Where a function that is only a jump leads, or 0. */
static uint64_t jump_target(const struct elf_file *elf, const struct symtab_entry *entry)
{
	const struct arch_code *code = &arch_by_elf_machine(elf->machine)->code;
	const size_t size = entry->end - entry->start;
	uint8_t bytes[MAX_JUMP_BYTES];

	if (!code->jump_target || size > sizeof(bytes) ||
	    !elf_file_read(elf, entry->start, bytes, size))
		return 0;
	return code->jump_target(cursor_over(bytes, size), entry->start);
}

/* The size of the function that starts there, by the index of the call frame information; or 0. */
static uint32_t function_size(const struct elf_file *elf, uint64_t start)
{
	const uint32_t usual_form = 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 |
				    DW_EH_PE_udata4 << 16 |
				    (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24;
	GElf_Shdr header;
	const Elf_Data *data =
		elf_file_section_data(elf, elf_file_section(elf, ".eh_frame_hdr", &header));
	struct cursor index = data ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);

	if (cursor_u32(&index) != usual_form)
		return 0;
	for (cursor_u64(&index); index.left;) {
		uint64_t function = header.sh_addr + (uint64_t)(int32_t)cursor_u32(&index);
		uint64_t at = header.sh_addr + (uint64_t)(int32_t)cursor_u32(&index);
		struct {
			uint32_t length, common;
			int32_t start;
			uint32_t size;
		} entry;

		if (function == start && elf_file_read(elf, at, &entry, sizeof(entry)) &&
		    at + offsetof(typeof(entry), start) + (uint64_t)entry.start == start)
			return entry.size;
	}
	return 0;
}

struct error *vdso_name_bodies(const struct elf_file *elf, struct symtab *table)
{
	const size_t count = MIN(table->entries.len, MAX_ENTRIES);
	uint64_t targets[MAX_ENTRIES];
	struct symbol_def named;

	for (size_t i = 0; i < count; i++) {
		targets[i] = jump_target(elf, &table->entries.data[i]);
		if (symtab_find(table, targets[i], &named))
			targets[i] = 0;
	}
	for (size_t i = 0; i < count; i++) {
		struct symtab_entry body = table->entries.data[i];
		size_t jumps = 0;

		for (size_t other = 0; other < count; other++)
			jumps += targets[other] == targets[i];
		body.start = targets[i];
		body.end = body.start + function_size(elf, body.start);
		if (targets[i] && jumps == 1 && body.end > body.start)
			TRY_ALLOC(vec_push(&table->entries, body));
	}
	symtab_finish(table, false);
	return NULL;
}
