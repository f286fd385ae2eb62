/* Checks a kernel's file against the running guest, and has it name the guest's samples. */
#include "given_image.h"

#include <stdio.h>

#include "image_file.h"

static void adopt_file(struct guest_symbols *guest, uint64_t slide)
{
	const struct kernel_file *file = &guest->file;
	struct image *kernel = &guest->kernel;

	image_describe_file(kernel, &file->elf);
	kernel->def.name = kernel_file_name(file);
	kernel->def.path = file->path;
	/* The addresses of a copy of kallsyms are those of a boot, perhaps of this one. */
	kernel->bias = file->is_linux ? file->stext : 0;
	kernel->def.placement = kernel->bias ? PLACED_AFTER_STEXT : PLACED_AS_LINKED;
	kernel->def.base = kernel->bias + slide;
	kernel->def.why_unnamed = (struct reason){ 0 };
	kernel->evidence.len = guest->offered_to_kernel = 0;
	guest->slide = slide;
	kernel->symbols = &file->symbols;
	kernel->recorded = (struct recorded_id){ 0 };
	if (guest->system != SYSTEM_LINUX)
		guest_explain_unnamed(guest);
	guest->witness.saw_linux = file->is_linux;
	guest->may_keep_frame_pointers =
		!is_symbol_list(file) && !elf_file_has_section(&file->elf, ".orc_unwind");
	if (file->is_linux || file->elf.word_size != host_arch->word_size)
		return;
	cfi_load(&guest->cfi, &file->elf, NULL);
	if (guest->cfi.eh_frame || guest->cfi.debug_frame.frames)
		kernel->cfi = &guest->cfi;
}

/* A file adds the sizes of functions. A list adds nothing to what the guest itself says. */
static struct error *check_against_linux(struct guest_symbols *guest, const char *who)
{
	const struct kernel_file *file = &guest->file;
	struct linux_kernel *kernel = guest->linux_kernel;
	struct verdict verdict;
	size_t differing = 0;

	TRY(check_guest_image(file, &kernel->image.evidence, PLACED_AT_RUN_TIME, who, &verdict));
	if (is_symbol_list(file))
		TRY(check_listed_names(file, &kernel->functions, verdict.slide, who, &differing));
	if (differing)
		guest_warn(guest,
			   NOTE(NOTE_GUEST_LIST_DIFFERS, .path = file->path, .number = differing));
	if (verdict.checked) {
		kernel->image.def.path = file->path;
		kernel->image.symbols = &file->symbols;
		kernel->image.bias = kernel->text.start - verdict.slide;
	}
	return NULL;
}

static struct error *check_file(struct guest_symbols *guest)
{
	const struct kernel_file *file = &guest->file;
	struct verdict verdict;
	char who[32];

	snprintf(who, sizeof(who), "domain %u", guest->domain.domid);
	guest->file_state = GUEST_FILE_IN_USE;
	if (guest->linux_kernel)
		return check_against_linux(guest, who);

	AUTO_ERROR struct error *unreadable =
		is_symbol_list(file) ? guest->memory.fetch(&guest->memory, GUEST_LINUX.start, 1)
					       ?: error_new("its own table was not found")
				     : witness_for_file(&guest->witness, file);

	if (error_is(unreadable, ERROR_GUEST_STARTING)) {
		guest->file_state = GUEST_FILE_WAITING;
		return NULL;
	}
	TRY(check_guest_image(file, &guest->evidence, PLACED_AT_RUN_TIME, who, &verdict));
	if (!verdict.checked && !unreadable)
		return error_new(
			"%s is not what %s runs: that guest has nothing at its addresses; give "
			"the image that it was booted from",
			file->path, who);
	if (!verdict.checked && !guest->domain.image_is_given)
		return error_new("%s cannot be checked: %s", file->path, unreadable->message);
	if (!verdict.checked)
		guest_warn(guest, NOTE(NOTE_GUEST_IMAGE_UNCHECKED, .path = file->path,
				       .detail = unreadable->message));
	adopt_file(guest, verdict.slide);
	return NULL;
}

/* Consumes the error of opening or checking the file, unless that is the user's to hear. */
static struct error *settle_file(struct guest_symbols *guest, struct error *error)
{
	if (!error && guest->file_state == GUEST_FILE_IN_USE)
		elf_file_close(&guest->file.elf);
	if (!error)
		return NULL;
	guest->file_state = GUEST_FILE_NONE;
	kernel_file_deinit(&guest->file);
	if (guest->domain.image_is_given)
		return error;

	/* The error's own remedy speaks of a file that the user gave. */
	guest->kernel.def.why_unnamed =
		(struct reason){ .code = UNNAMED_GUEST_IMAGE_UNUSABLE,
				 .detail = image_text(&guest->kernel, "%s, and %s", error->cause,
						      guest->why_not_linux) };
	error_destroy(error);
	return NULL;
}

/* A file that xprof found must be checked in the guest's memory, where kallsyms is anyway. */
static struct error *open_file(struct guest_symbols *guest)
{
	const struct domain_message *domain = &guest->domain;

	return domain->image_is_given
		       ? guest_image_open(&guest->file, guest->memory.link, domain->image_path)
		       : kernel_file_request(&guest->file, guest->memory.link, domain->image_path);
}

struct error *given_image_open(struct guest_symbols *guest)
{
	return settle_file(guest, open_file(guest) ?: check_file(guest));
}

void given_image_retry(struct guest_symbols *guest, const struct sample_message *sample)
{
	/* Before a given Linux there may come firmware and a boot loader. */
	if (guest->file_state != GUEST_FILE_WAITING ||
	    (guest->file.is_linux && !guest->linux_kernel && sample->mode != MODE_USER))
		return;

	AUTO_ERROR struct error *error = settle_file(guest, check_file(guest));

	if (error)
		guest_warn(guest, NOTE(NOTE_GUEST_IMAGE_NOT_USED, .name = guest->domain.name,
				       .detail = error->message));
}
