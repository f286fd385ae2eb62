#include "guest.h"

#include <string.h>

#define GIVE_IMAGE "give the guest's ELF kernel with --passive-images, to record or to report"

DEFINE_CLEANUP(guest_symbols)

struct error *guest_symbols_create(const struct broker_link *link,
				   const struct domain_message *domain, uint32_t id,
				   const struct image_options *images, struct guest_symbols **out)
{
	CLEANUP(guest_symbols_destroyp) struct guest_symbols *guest = calloc(1, sizeof(*guest));

	TRY_ALLOC(guest);
	guest->domain = *domain;
	guest->images = images;
	guest->witness = (struct witness){ link, id, &guest->kernel.evidence, false };
	guest->keeps_frame_pointers = true;
	image_init(&guest->kernel, LAYER_KERNEL, id, "[kernel]", "it has no image; " GIVE_IMAGE);
	image_init(&guest->modules, LAYER_MODULE, id, GUEST_MODULES_NAME, GUEST_MODULES_UNNAMED);
	image_init(&guest->elsewhere, LAYER_KERNEL, id, "[unknown]", GUEST_ELSEWHERE_UNNAMED);
	image_init(&guest->programs, LAYER_USER, id, "[unknown]",
		   "the programs of a guest are not read");
	image_init(&guest->stale, LAYER_KERNEL, id, "[unplaced]",
		   "on AMD, xenoprof does not see where an HVM or PVH guest is; use "
		   "--xen-source=vcpu");
	if (domain->syscall_entry)
		TRY_ALLOC(vec_push(&guest->kernel.evidence,
				   (struct evidence_def){ .kind = EVIDENCE_SYSCALL_ENTRY,
							  .address = domain->syscall_entry }));
	*out = TAKE(guest);
	return NULL;
}

void guest_symbols_destroy(struct guest_symbols *guest)
{
	if (!guest)
		return;
	image_deinit(&guest->kernel);
	kernel_file_deinit(&guest->file);
	free(guest);
}

static void adopt_file(struct guest_symbols *guest, uint64_t slide)
{
	const struct kernel_file *file = &guest->file;
	struct image *kernel = &guest->kernel;

	image_describe_file(kernel, &file->elf);
	kernel->def.name = kernel_file_name(file);
	kernel->def.path = file->path;
	kernel->def.placement = PLACED_AS_LINKED;
	kernel->def.base = slide;
	kernel->def.unnamed = "";
	kernel->symbols = &file->symbols;
	guest->has_file = true;
	guest->witness.saw_linux = file->is_linux;
	guest->keeps_frame_pointers = !elf_file_has_section(&file->elf, ".orc_unwind");
}

static struct error *use_file(struct guest_symbols *guest, const char **warning)
{
	const char *who = image_text(&guest->kernel, "domain %u", guest->domain.domid);
	const char *path = guest->domain.image_path;
	struct verdict verdict;

	TRY(kernel_file_request(&guest->file, guest->witness.link, path));

	AUTO_ERROR struct error *unreadable = witness_for_file(&guest->witness, &guest->file);

	TRY(check_guest_image(&guest->file, &guest->kernel.evidence, who, &verdict));
	if (!verdict.checked && !unreadable)
		return error_new(
			"%s is not what %s runs: that guest has nothing at its addresses; give "
			"the image that it was booted from",
			path, who);
	if (!verdict.checked && !guest->domain.image_is_given)
		return error_new("%s cannot be checked: %s", path, unreadable->message);
	if (!verdict.checked)
		*warning = image_text(&guest->kernel, "%s was taken on trust for %s, as %s", path,
				      who, unreadable->message);
	adopt_file(guest, verdict.slide);
	return NULL;
}

struct error *guest_symbols_prepare(struct guest_symbols *guest, const char **warning)
{
	*warning = NULL;
	if (!guest->domain.image_path[0])
		return NULL;

	struct error *error = use_file(guest, warning);

	elf_file_close(&guest->file.elf);
	if (!error || guest->domain.image_is_given)
		return error;

	/* The error's own remedy speaks of a file that the user gave. */
	guest->kernel.def.unnamed = image_text(
		&guest->kernel, "the file that it was booted from is no use (%.*s); " GIVE_IMAGE,
		(int)strcspn(error->message, ";"), error->message);
	error_destroy(error);
	kernel_file_deinit(&guest->file);
	return NULL;
}

/* So that an image which is given to report, later, can be checked. Linux patches its own text. */
static void gather_evidence(struct guest_symbols *guest, uint64_t address)
{
	AUTO_ERROR struct error *error = NULL;

	if (!guest->searched) {
		guest->searched = true;
		error = witness_notes(&guest->witness, address);
		if (guest->witness.saw_linux) {
			guest->kernel.def.name = "vmlinux";
			guest->keeps_frame_pointers = false;
		}
	}
	if (!error && !guest->witness.saw_linux)
		error = witness_text(&guest->witness, address);
	guest->unreadable = error;
}

static struct image *kernel_image_at(struct guest_symbols *guest, uint64_t address)
{
	if (guest->has_file &&
	    kernel_file_has_code(&guest->file, address - guest->kernel.def.base, 1))
		return &guest->kernel;
	if (guest->has_file)
		return guest->file.is_linux && is_linux_module_address(address) ? &guest->modules
										: &guest->elsewhere;
	/* Lower down, a kernel that has moved itself cannot be told from modules without its image.
	 */
	if (guest->witness.saw_linux && address >= UINT64_C(0xffffffffc0000000) &&
	    is_linux_module_address(address))
		return &guest->modules;
	return &guest->kernel;
}

static struct location locate(struct guest_symbols *guest, const struct sample_message *sample)
{
	uint64_t address = sample->addresses[0];

	if (sample->flags & SAMPLE_STALE_ADDRESS)
		return image_locate(sample->mode == MODE_USER ? &guest->programs : &guest->stale,
				    0);
	if (sample->mode == MODE_USER)
		return image_locate(&guest->programs, address);
	if (!guest->has_file && !guest->unreadable)
		gather_evidence(guest, address);
	return image_locate(kernel_image_at(guest, address), address);
}

void guest_symbols_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			   struct frames *frames, struct context_def *context)
{
	context->comm = "";
	frames_add(frames, locate(guest, sample), false);
	for (size_t i = 1; i < sample->inner_frames; i++) {
		uint64_t address = sample->addresses[i] - 1;
		struct image *image = kernel_image_at(guest, address);

		/* From a place that no call returns to, the stack cannot be trusted. */
		if (!guest->keeps_frame_pointers || image == &guest->elsewhere) {
			frames->cut = true;
			return;
		}
		frames_add(frames, image_locate(image, address), true);
	}
}
