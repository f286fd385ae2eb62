/* Hands each sample of a guest to what can name it, and keeps the notes about that guest. */
#include "guest.h"

#include "given_image.h"
#include "linux_search.h"
#include "other_kernel.h"
#include "unwind/chain.h"

#define MAX_NOTES 16

DEFINE_CLEANUP(guest_symbols)

struct error *guest_symbols_create(const struct broker_link *link,
				   const struct domain_message *domain, uint32_t id,
				   const struct image_options *images, struct guest_symbols **out)
{
	CLEANUP(guest_symbols_destroyp) struct guest_symbols *guest = calloc(1, sizeof(*guest));

	TRY_ALLOC(guest);
	guest->domain = *domain;

	guest->witness = (struct witness){ link, id, &guest->evidence, false };
	guest->may_keep_frame_pointers = true;
	guest_memory_init(&guest->memory, link, id);
	guest->memory.root =
		image_options_find_root(images, domain->domid, domain->name, domain->uuid);
	for (uint32_t i = 0; i < images->guest_roots.len; i++)
		if (images->guest_roots.data[i].path == guest->memory.root)
			guest->memory.root_index = i;
	image_init(&guest->kernel, LAYER_KERNEL, id, "[kernel]", UNNAMED_GUEST_NO_IMAGE);
	guest->moved.def = guest->kernel.def;
	guest->moved.def.placement = PLACED_FROM_ORIGIN;
	guest->fallback.modules.def = kaslr_outside_image(AREA_MODULES, id);
	guest->fallback.elsewhere.def = kaslr_outside_image(AREA_ELSEWHERE, id);
	frame_chain_init_gap(&guest->fallback.gap, id);
	image_init(&guest->fallback.programs, LAYER_USER, id, "[unknown]",
		   UNNAMED_GUEST_NO_PROGRAM);
	image_init(&guest->stale, LAYER_KERNEL, id, "[unplaced]", UNNAMED_GUEST_AMD_XENOPROF);
	image_init(&guest->shim, LAYER_KERNEL, id, "[shim]", UNNAMED_GUEST_SHIM);
	kaslr_area_of(host_arch, &guest->moved.def.base, domain->syscall_entry);
	if (domain->syscall_entry)
		TRY_ALLOC(vec_push(&guest->evidence,
				   (struct evidence_def){ .kind = EVIDENCE_SYSCALL_ENTRY,
							  .address = domain->syscall_entry }));
	*out = TAKE(guest);
	return NULL;
}

void guest_symbols_destroy(struct guest_symbols *guest)
{
	if (!guest)
		return;
	linux_kernel_destroy(guest->linux_kernel);
	guest_sleeps_deinit(&guest->sleeps);
	image_deinit(&guest->kernel);
	image_deinit(&guest->moved);
	guest_hypercalls_deinit(&guest->hypercalls);
	vec_deinit(&guest->evidence);
	code_cache_deinit(&guest->code);
	cfi_deinit(&guest->cfi);
	kernel_file_deinit(&guest->file);
	intern_deinit(&guest->notes);
	free(guest);
}

void guest_explain_unnamed(struct guest_symbols *guest)
{
	const struct {
		struct image *image;
		enum reason_code in_linux;
	} images[] = {
		{ &guest->fallback.programs, UNNAMED_GUEST_NO_PROGRAM },
		{ &guest->fallback.modules, UNNAMED_GUEST_NO_MODULE },
		{ &guest->fallback.elsewhere, UNNAMED_GUEST_OUTSIDE_KERNEL },
		{ &guest->kernel, UNNAMED_GUEST_NO_IMAGE },
	};
	const struct reason other = { .code = UNNAMED_GUEST_NOT_LINUX,
				      .number = guest->system == SYSTEM_OTHER &&
						!guest->kernel.symbols };

	for (size_t i = 0; i < ARRAY_LEN(images); i++) {
		struct image *image = images[i].image;
		struct reason *reason = &image->def.why_unnamed;

		/* What became of a file for its kernel is more to the point. */
		if (reason->code != images[i].in_linux && reason->code != other.code)
			continue;
		*reason = guest->system == SYSTEM_LINUX
				  ? (struct reason){ .code = images[i].in_linux }
				  : other;
		image->recorded = (struct recorded_id){ 0 };
	}
	guest->moved.recorded = (struct recorded_id){ 0 };
}

void guest_tell(const struct guest_symbols *guest, const char *line)
{
	if (guest->tell_user)
		guest->tell_user(line);
}

void guest_warn(struct guest_symbols *guest, const struct note *about_guest)
{
	const size_t known = guest->notes.keys.len;
	AUTO_BUFFER struct buffer packed = { 0 };
	struct note note = *about_guest;

	note.domid = guest->domain.domid;
	note_pack(&note, &packed);
	if (known < MAX_NOTES && !packed.failed &&
	    intern_add(&guest->notes, packed.data, packed.len) > known)
		guest_tell(guest, note_format(&note).text);
}

static void write_notes(struct guest_symbols *guest, struct writer *writer)
{
	if (guest->notes_part != writer_part(writer))
		guest->notes_written = 0;
	guest->notes_part = writer_part(writer);
	while (guest->notes_written < guest->notes.keys.len) {
		const struct note note =
			note_unpack(guest->notes.keys.data[guest->notes_written++].bytes);

		writer_add_note(writer, &note);
	}
}

struct error *guest_symbols_prepare(struct guest_symbols *guest, struct writer *writer)
{
	linux_search_begin(guest);
	if (guest->domain.image_path[0] && (!guest->linux_kernel || guest->domain.image_is_given))
		TRY(given_image_open(guest));
	if (guest->linux_kernel)
		linux_search_tell(guest);
	else
		other_kernel_update_plan(guest);
	write_notes(guest, writer);
	return NULL;
}

static void resolve_linux(struct guest_symbols *guest, const struct sample_message *sample,
			  uint64_t earliest, struct frames *frames, struct context_def *context)
{
	struct linux_kernel *kernel = guest->linux_kernel;

	linux_resolve_task(kernel, sample, guest->comm, context);
	linux_resolve_frames(kernel, &guest->fallback, sample, earliest, frames);
	if (kernel->orc_was_read && !linux_kernel_can_unwind(kernel) && !guest->told_of_no_stacks) {
		guest->told_of_no_stacks = true;
		linux_kernel_post_plan(kernel);
		guest_warn(guest, NOTE(kernel->orc_count ? NOTE_GUEST_ORC_UNREADABLE
							 : NOTE_GUEST_ORC_NOT_FOUND));
	}
}

/* The collector gives no system-call entry for a guest under the shim, whose own that would be. */
static bool is_in_shim(const struct guest_symbols *guest, const struct sample_message *sample)
{
	return sample->mode == MODE_KERNEL && guest->domain.kind == DOMAIN_HVM &&
	       !guest->domain.syscall_entry && guest->system != SYSTEM_NOT_ELF &&
	       range_has(host_arch->addresses.xen, sample->addresses[0]);
}

static void resolve(struct guest_symbols *guest, const struct sample_message *sample,
		    uint64_t earliest, struct frames *frames, struct context_def *context)
{
	struct image *programs = &guest->fallback.programs;

	context->comm = "";
	linux_search_continue(guest, sample);
	given_image_retry(guest, sample);

	if (sample->flags & SAMPLE_STALE_ADDRESS) {
		frames_add(frames,
			   image_locate(sample->mode == MODE_USER ? programs : &guest->stale, 0),
			   false);
	} else if (is_in_shim(guest, sample)) {
		if (guest->linux_kernel)
			linux_resolve_task(guest->linux_kernel, sample, guest->comm, context);
		frames_add(frames, image_locate(&guest->shim, 0), false);
	} else if (guest->linux_kernel) {
		resolve_linux(guest, sample, earliest, frames, context);
	} else if (sample->mode == MODE_USER) {
		frames_add(frames, image_locate(programs, sample->addresses[0]), false);
	} else {
		other_kernel_resolve(guest, sample, frames, context);
	}
	if (!guest->linux_kernel)
		other_kernel_update_plan(guest);
}

void guest_symbols_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			   uint64_t earliest, struct frames *frames, struct context_def *context)
{
	resolve(guest, sample, earliest, frames, context);
	write_notes(guest, frames->writer);
}

bool guest_symbols_spins(struct guest_symbols *guest, const struct sample_message *sample)
{
	struct image *kernel = guest->linux_kernel ? &guest->linux_kernel->image : &guest->kernel;

	return guest->domain.idles_on_cpu ||
	       idle_spins_at(image_locate(kernel, sample->addresses[0]));
}

const struct image_def *guest_symbols_peek(struct guest_symbols *guest,
					   const struct sample_message *sample)
{
	struct context_def context = { 0 };
	struct frames frames;

	frames_init(&frames, NULL, CUT_NONE);
	resolve(guest, sample, sample->header.time, &frames, &context);
	return frames.innermost;
}
