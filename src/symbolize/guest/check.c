/* Compares a kernel's file with a guest's build id, system-call entry, text or symbols. */
#include "check.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define LINUX_SLIDE_LIMIT (UINT64_C(1) << 30)

uint32_t text_block_hash(const uint8_t *block)
{
	return (uint32_t)XXH3_64bits(block, TEXT_BLOCK_BYTES);
}

static const struct evidence_def *first_of(const evidence_vec *evidence, enum evidence_kind kind)
{
	vec_each(seen, evidence)
		if (seen->kind == kind)
			return seen;
	return NULL;
}

/* An image with a build id has it in its memory, and where it lies gives the slide. */
static struct error *check_by_note(const struct kernel_file *file, const evidence_vec *evidence,
				   enum placement placement, const char *who,
				   struct verdict *verdict)
{
	const uint64_t origin = placement == PLACED_AFTER_STEXT ? file->stext : 0;

	vec_each(seen, evidence) {
		uint64_t slide = seen->address - file->elf.note_address;

		if (seen->kind == EVIDENCE_BUILD_NOTE && (slide + origin) % XEN_PAGE_BYTES == 0 &&
		    build_id_equal(&seen->build_id, &file->elf.build_id)) {
			*verdict = (struct verdict){ slide, true };
			return NULL;
		}
	}
	return error_new("%s has build id %s, but %s runs %s; give the image of that build",
			 file->path, build_id_format(&file->elf.build_id).text, who,
			 build_id_format(&first_of(evidence, EVIDENCE_BUILD_NOTE)->build_id).text);
}

/* Filler is left to be written at boot: Xen's hypercall page is such. */
static bool is_filler(const uint8_t *block)
{
	return memcmp(block, block + 1, TEXT_BLOCK_BYTES - 1) == 0;
}

static struct error *check_by_text(const struct kernel_file *file, const evidence_vec *evidence,
				   const char *who, struct verdict *verdict)
{
	vec_each(seen, evidence) {
		for (size_t i = 0; seen->kind == EVIDENCE_TEXT && i < TEXT_BLOCKS_PER_PAGE; i++) {
			uint64_t address = seen->address - verdict->slide + i * TEXT_BLOCK_BYTES;
			uint8_t block[TEXT_BLOCK_BYTES];

			if (!kernel_file_has_code(file, address, sizeof(block)) ||
			    !elf_file_read(&file->elf, address, block, sizeof(block)) ||
			    is_filler(block))
				continue;
			if (text_block_hash(block) != seen->block_hashes[i])
				return error_new(
					"%s is not what %s runs: their code differs at %#" PRIx64
					"; give the image that it was booted from",
					file->path, who, address);
			verdict->checked = true;
		}
	}
	if (!verdict->checked)
		return error_new(
			"%s is not what %s runs: it has no code where that guest does; give the "
			"image that it was booted from",
			file->path, who);
	return NULL;
}

/* The origin was not recorded, so each that puts the first page in the file's code is tried. */
static struct error *check_by_moved_text(const struct kernel_file *file,
					 const evidence_vec *evidence, const char *who,
					 struct verdict *verdict)
{
	const uint64_t page = first_of(evidence, EVIDENCE_TEXT)->address;

	vec_each(code, &file->code) {
		const uint64_t start = code->address & -XEN_PAGE_BYTES;

		for (uint64_t within = (page - start) % KASLR_STEP;
		     within < MIN(code->size + XEN_PAGE_BYTES, LINUX_SLIDE_LIMIT);
		     within += KASLR_STEP) {
			*verdict = (struct verdict){ .slide = page - (start + within) };

			AUTO_ERROR struct error *differs =
				check_by_text(file, evidence, who, verdict);

			if (!differs)
				return NULL;
		}
	}
	return error_new("%s is not what %s runs: their code differs; give the image that it was "
			 "booted from",
			 file->path, who);
}

static struct error *cannot_place(const struct kernel_file *file, const char *who)
{
	if (file->is_linux && arch_by_linux_address(file->stext)->elf_machine == EM_AARCH64)
		return error_new(
			"%s cannot be placed in %s: on arm64 that takes its memory, which was not "
			"read; record again without --guest-memory=off, once it has booted",
			file->path, who);
	return error_new("%s cannot be placed in %s, whose memory and system-call entry were not "
			 "seen; record again once it has booted",
			 file->path, who);
}

static struct error *entries_differ(const struct kernel_file *file, const char *who)
{
	return error_new(
		"%s is not what %s runs: their system-call entries differ; give the image of "
		"that build",
		file->path, who);
}

/* In any other kernel, the entry is the one function that starts at that distance from a step. */
static struct error *place_by_entry(const struct kernel_file *file, const evidence_vec *evidence,
				    const char *who, struct verdict *verdict)
{
	const struct evidence_def *seen = first_of(evidence, EVIDENCE_SYSCALL_ENTRY);
	size_t fitting = 0;

	if (!seen)
		return cannot_place(file, who);
	vec_each(entry, &file->symbols.entries) {
		if ((seen->address - entry->start) % KASLR_STEP == 0) {
			verdict->slide = seen->address - entry->start;
			fitting++;
		}
	}
	if (fitting > 1)
		return error_new(
			"%s fits %s in several places; give it to record, with --passive-images",
			file->path, who);
	return fitting ? NULL : entries_differ(file, who);
}

static bool may_have_slid(const struct kernel_file *file, enum placement placement, uint64_t slide)
{
	if (placement == PLACED_AFTER_STEXT)
		return slide == -file->stext;
	if (arch_by_linux_address(file->stext)->elf_machine == EM_AARCH64)
		return slide % XEN_PAGE_BYTES == 0;
	/* A copy of kallsyms has the slide of its own boot, which may have been greater. */
	return slide % KASLR_STEP == 0 &&
	       (placement == PLACED_FROM_ORIGIN || slide < LINUX_SLIDE_LIMIT ||
		(is_symbol_list(file) && -slide < LINUX_SLIDE_LIMIT));
}

static bool find_function(const struct kernel_file *file, const char *name, uint64_t *address)
{
	vec_each(entry, &file->symbols.entries) {
		*address = entry->start;
		if (strcmp((const char *)file->symbols.names.data + entry->name, name) == 0)
			return true;
	}
	return file->elf.elf && elf_file_find_symbol(&file->elf, name, address);
}

/* Linux may have moved itself. A register says how far, and few other builds would fit it. */
static struct error *place_linux(const struct kernel_file *file, const evidence_vec *evidence,
				 enum placement placement, const char *who, struct verdict *verdict)
{
	static const char *const entries[] = { "entry_SYSCALL_64", "xen_entry_SYSCALL_64",
					       "xen_syscall_target", "system_call", "vectors" };
	const struct evidence_def *seen = first_of(evidence, EVIDENCE_SYSCALL_ENTRY);

	if (!seen)
		return cannot_place(file, who);
	for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
		uint64_t address;

		if (!find_function(file, entries[i], &address))
			continue;
		verdict->slide = seen->address - address;
		if (may_have_slid(file, placement, verdict->slide))
			return NULL;
	}
	return entries_differ(file, who);
}

struct error *check_guest_image(const struct kernel_file *file, const evidence_vec *evidence,
				enum placement placement, const char *who, struct verdict *verdict)
{
	const bool saw_note = first_of(evidence, EVIDENCE_BUILD_NOTE);
	const bool is_moved = placement == PLACED_FROM_ORIGIN;

	*verdict = (struct verdict){ 0 };
	if (is_symbol_list(file))
		return place_linux(file, evidence, placement, who, verdict);
	if (saw_note && file->elf.note_is_loaded)
		return check_by_note(file, evidence, placement, who, verdict);
	if (first_of(evidence, EVIDENCE_TEXT))
		return (is_moved ? check_by_moved_text : check_by_text)(file, evidence, who,
									verdict);
	if (saw_note)
		return error_new(
			"%s has no build id, but %s runs %s; give the image of that build",
			file->path, who,
			build_id_format(&first_of(evidence, EVIDENCE_BUILD_NOTE)->build_id).text);
	if (file->is_linux)
		return place_linux(file, evidence, placement, who, verdict);
	return is_moved ? place_by_entry(file, evidence, who, verdict) : NULL;
}

static struct error *judge_names(const struct kernel_file *file, const char *who, size_t differing,
				 size_t compared)
{
	if (differing <= (compared + 99) / 100)
		return NULL;
	return error_new(
		"%s is not what %s runs: %zu of %zu functions differ; give the list of that build",
		file->path, who, differing, compared);
}

struct error *check_recorded_names(const struct kernel_file *file, const struct part *part,
				   uint32_t image, const char *who, struct verdict *verdict)
{
	size_t compared = 0, differing = 0;

	if (!is_symbol_list(file))
		return NULL;
	vec_each(symbol, &part->symbols) {
		if (symbol->image != image || !symbol->name)
			continue;
		compared++;
		differing += !symtab_may_start(&file->symbols, symbol->start - verdict->slide,
					       symbol->name);
	}
	verdict->checked = compared > differing;
	return judge_names(file, who, differing, compared);
}

static size_t count_lacking(const struct symtab *table, const struct symtab *other, uint64_t shift)
{
	size_t count = 0;

	vec_each(entry, &table->entries) {
		const char *name = (const char *)table->names.data + entry->name;

		count += *name && !symtab_may_start(other, entry->start + shift, name);
	}
	return count;
}

struct error *check_listed_names(const struct kernel_file *file, const struct symtab *own,
				 uint64_t slide, const char *who, size_t *differing)
{
	size_t unlisted = count_lacking(own, &file->symbols, -slide);
	size_t extra = count_lacking(&file->symbols, own, slide);

	*differing = MAX(unlisted, extra);
	return judge_names(file, who, *differing, own->entries.len);
}
