/* Finds out which kernel a guest runs, and names its samples by that or by a checked image. */
#include "guest.h"

#include <stdio.h>
#include <string.h>

#include "image_file.h"

#define FIRST_SEARCH_INTERVAL (250 * NS_PER_MS)
#define LAST_SEARCH_INTERVAL (120 * NS_PER_S)
#define REPLACEMENT_SEARCH_INTERVAL NS_PER_S
#define UNIKERNEL_STACK_BYTES (32U << 10)
#define MAX_KERNEL_FRAMES 256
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
	guest->memory.root = image_options_find_root(images, domain->domid, domain->name);
	for (uint32_t i = 0; i < images->guest_roots.len; i++)
		if (images->guest_roots.data[i].path == guest->memory.root)
			guest->memory.root_index = i;
	image_init(&guest->kernel, LAYER_KERNEL, id, "[kernel]", UNNAMED_GUEST_NO_IMAGE);
	guest->moved.def = guest->kernel.def;
	guest->moved.def.placement = PLACED_FROM_ORIGIN;
	guest->fallback.modules.def = kaslr_outside_image(AREA_MODULES, id);
	guest->fallback.elsewhere.def = kaslr_outside_image(AREA_ELSEWHERE, id);
	image_init(&guest->fallback.programs, LAYER_USER, id, "[unknown]",
		   UNNAMED_GUEST_NO_PROGRAM);
	image_init(&guest->stale, LAYER_KERNEL, id, "[unplaced]", UNNAMED_GUEST_AMD_XENOPROF);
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
	image_deinit(&guest->kernel);
	image_deinit(&guest->moved);
	vec_deinit(&guest->evidence);
	cfi_deinit(&guest->cfi);
	kernel_file_deinit(&guest->file);
	intern_deinit(&guest->notes);
	free(guest);
}

static void tell(const struct guest_symbols *guest, const char *line)
{
	if (guest->tell_user)
		guest->tell_user(line);
}

/* Tells the user, unless it has before, and keeps the note for each part of the recording. */
static void warn(struct guest_symbols *guest, const struct note *about_guest)
{
	const size_t known = guest->notes.keys.len;
	AUTO_BUFFER struct buffer packed = { 0 };
	struct note note = *about_guest;

	note.domid = guest->domain.domid;
	note_pack(&note, &packed);
	if (known < MAX_NOTES && !packed.failed &&
	    intern_add(&guest->notes, packed.data, packed.len) > known)
		tell(guest, note_format(&note).text);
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

static struct error *read_linux(struct guest_symbols *guest)
{
	TRY(linux_kernel_create(&guest->memory, &guest->linux_kernel));
	linux_kernel_post_plan(guest->linux_kernel);
	guest->kernel.def.why_unnamed = (struct reason){ .code = UNNAMED_GUEST_NOT_YET_READ };
	return NULL;
}

static void tell_of_linux(struct guest_symbols *guest)
{
	const struct linux_kernel *kernel = guest->linux_kernel;
	const char *lacks = linux_kernel_lacks(kernel);
	char line[1024];

	snprintf(line, sizeof(line),
		 "domain %u (%s) runs Linux %s, with %zu symbols and build id %s",
		 guest->domain.domid, guest->domain.name, kernel->release, kernel->symbol_count,
		 build_id_format(&kernel->image.def.build_id).text);
	tell(guest, line);
	if (lacks)
		warn(guest, NOTE(NOTE_GUEST_KERNEL_LACKS, .detail = lacks));
}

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
	guest->witness.saw_linux = file->is_linux;
	guest->may_keep_frame_pointers =
		!is_symbol_list(file) && !elf_file_has_section(&file->elf, ".orc_unwind");
	if (file->is_linux || file->elf.word_size != host_arch->word_size)
		return;
	cfi_load(&guest->cfi, &file->elf, NULL);
	if (guest->cfi.eh_frame || guest->cfi.debug_frame.frames)
		kernel->cfi = &guest->cfi;
}

/* For a kernel other than a Linux that was read. If no stack can be walked, none is asked for. */
static void update_plan(struct guest_symbols *guest)
{
	struct guest_plan plan = { 0 };

	if (guest->kernel.cfi)
		plan.stack_bytes = UNIKERNEL_STACK_BYTES;
	else if (guest->may_keep_frame_pointers)
		plan = chain_finder_plan(&guest->chains);
	if (plan.stack_bytes != guest->plan.stack_bytes ||
	    plan.probe_period != guest->plan.probe_period)
		guest_memory_post_plan(&guest->memory, &plan);
	guest->plan = plan;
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
		warn(guest, NOTE(NOTE_GUEST_LIST_DIFFERS, .path = file->path, .number = differing));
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
		warn(guest, NOTE(NOTE_GUEST_IMAGE_UNCHECKED, .path = file->path,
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

struct error *guest_symbols_prepare(struct guest_symbols *guest, struct writer *writer)
{
	const struct domain_message *domain = &guest->domain;
	AUTO_ERROR struct error *not_read = read_linux(guest);

	guest->why_not_linux = image_text(&guest->kernel, "%s", not_read ? not_read->message : "");
	if (not_read)
		guest->kernel.def.why_unnamed.detail = guest->why_not_linux;
	if (domain->image_path[0] && (not_read || domain->image_is_given))
		TRY(settle_file(guest, open_file(guest) ?: check_file(guest)));
	if (guest->linux_kernel)
		tell_of_linux(guest);
	else
		update_plan(guest);
	write_notes(guest, writer);
	return NULL;
}

static void check_waiting_file(struct guest_symbols *guest)
{
	AUTO_ERROR struct error *error = settle_file(guest, check_file(guest));

	if (error)
		warn(guest, NOTE(NOTE_GUEST_IMAGE_NOT_USED, .name = guest->domain.name,
				 .detail = error->message));
}

/* kexec starts another kernel in the same domain. */
static void watch_for_replacement(struct guest_symbols *guest, const struct sample_message *sample)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	bool moved = snapshot && snapshot->syscall_entry != guest->syscall_entry &&
		     guest_memory_can_afford(&guest->memory, NEED_KERNEL);

	if (!moved && sample->header.time < guest->next_search)
		return;
	/* The old kernel's page table may linger, and show the old kernel. */
	if (moved) {
		guest->syscall_entry = snapshot->syscall_entry;
		linux_kernel_post_plan(guest->linux_kernel);
	}
	guest->next_search = monotonic_ns() + REPLACEMENT_SEARCH_INTERVAL;
	if (!linux_kernel_was_replaced(guest->linux_kernel))
		return;
	linux_kernel_destroy(TAKE(guest->linux_kernel));
	guest->chains = (struct chain_finder){ 0 };
	guest->plan = (struct guest_plan){ 0 };
	guest_memory_post_plan(&guest->memory, &guest->plan);
	guest->next_search = monotonic_ns() + guest->search_interval;
}

static bool is_in_unikernel(const struct guest_symbols *guest, uint64_t address)
{
	return guest->kernel.symbols && !guest->file.is_linux &&
	       kernel_file_has_code(&guest->file, address - guest->slide, 1);
}

/* Linux's tables are in place from its first instruction at its own addresses. */
static void watch_for_kernel(struct guest_symbols *guest, const struct sample_message *sample)
{
	uint64_t address = sample->addresses[0];
	bool may_be_linux = sample->mode == MODE_USER ||
			    (address >= GUEST_LINUX.start && !is_in_unikernel(guest, address));
	bool waiting = guest->file_state == GUEST_FILE_WAITING;

	if (may_be_linux && sample->header.time >= guest->next_search) {
		error_destroy(read_linux(guest));
		if (guest->linux_kernel)
			tell_of_linux(guest);
		guest->search_interval = MIN(MAX(2 * guest->search_interval, FIRST_SEARCH_INTERVAL),
					     LAST_SEARCH_INTERVAL);
		guest->next_search =
			guest->linux_kernel ? 0 : monotonic_ns() + guest->search_interval;
	}
	/* Before a given Linux there may come firmware and a boot loader. */
	if (waiting && (!guest->file.is_linux || guest->linux_kernel || sample->mode == MODE_USER))
		check_waiting_file(guest);
}

/* So that an image which is given to report, later, can be checked. Linux patches its own text. */
static void gather_evidence(struct guest_symbols *guest, uint64_t address)
{
	AUTO_ERROR struct error *error = NULL;

	/* A boot loader's part of memory says nothing of the kernel that follows it. */
	bool *searched = &guest->searched[address >= GUEST_LINUX.start];

	if (!*searched) {
		*searched = true;
		error = witness_notes(&guest->witness, address);
		if (guest->witness.saw_linux) {
			guest->kernel.def.name = "vmlinux";
			guest->may_keep_frame_pointers = false;
		}
	}
	if (!error && !guest->witness.saw_linux)
		error = witness_text(&guest->witness, address);
	if (error_is(error, ERROR_GUEST_STARTING))
		*searched = false;
	else
		guest->unreadable = error;
}

static struct image *image_of_area(struct guest_symbols *guest, uint64_t address)
{
	struct image *const images[AREA_COUNT] = {
		[AREA_FIXED] = &guest->kernel,
		[AREA_MOVED] = &guest->moved,
		[AREA_MODULES] = &guest->fallback.modules,
		[AREA_ELSEWHERE] = &guest->fallback.elsewhere,
	};

	return images[kaslr_area_of(host_arch, &guest->moved.def.base, address)];
}

/* Evidence from outside an image would give away where that lies. */
static bool belongs_to(struct guest_symbols *guest, const struct evidence_def *seen,
		       const struct image *image)
{
	/* Linux's code has its own addresses in it, which could be guessed from the hashes. */
	if (seen->kind == EVIDENCE_TEXT && guest->witness.saw_linux)
		return false;
	if (!image->symbols)
		return image_of_area(guest, seen->address) == image;
	return seen->kind != EVIDENCE_SYSCALL_ENTRY ||
	       kernel_file_has_code(&guest->file, seen->address - guest->slide, 1);
}

static struct image *with_evidence(struct guest_symbols *guest, struct image *image,
				   size_t *offered)
{
	for (; *offered < guest->evidence.len; ++*offered)
		if (belongs_to(guest, &guest->evidence.data[*offered], image) &&
		    !vec_push(&image->evidence, guest->evidence.data[*offered]))
			break;
	return image;
}

static struct image *kernel_image_at(struct guest_symbols *guest, uint64_t address)
{
	struct image *image = &guest->kernel;

	if (!image->symbols)
		image = image_of_area(guest, address);
	else if (!kernel_file_has_code(&guest->file, address - guest->slide, 1))
		return guest->file.is_linux &&
				       range_has(host_arch->addresses.linux_modules, address)
			       ? &guest->fallback.modules
			       : &guest->fallback.elsewhere;
	if (image == &guest->kernel)
		return with_evidence(guest, image, &guest->offered_to_kernel);
	if (image != &guest->moved)
		return image;
	image->def.name = guest->kernel.def.name;
	image->def.why_unnamed = guest->kernel.def.why_unnamed;
	return with_evidence(guest, image, &guest->offered_to_moved);
}

/* A unikernel, or a kernel that is not known, as an address space for the stack walker. */
struct kernel_space {
	struct guest_symbols *guest;
	struct frames *frames;
};

static struct frame_rule visit_kernel(void *context, const struct unwinder *unwinder, size_t depth)
{
	const struct kernel_space *space = context;
	const uint64_t address = unwinder_address(unwinder);
	struct image *image = kernel_image_at(space->guest, address);
	struct location location = image_locate(image, address);
	bool is_return = !unwinder->is_exact;

	/* From a place that no call returns to, the stack cannot be trusted. */
	if (depth && image == &space->guest->fallback.elsewhere)
		return (struct frame_rule){ .method = METHOD_NO_CODE };

	const struct frame_rule rule = image_frame_rule(&location, &is_return);

	frames_add(space->frames, location, is_return);
	if (rule.method == METHOD_CFI || (image->cfi && depth))
		return rule;
	return space->guest->may_keep_frame_pointers ? chain_rule(unwinder)
						     : end_of_walk(CUT_GUEST_KERNEL);
}

static void resolve_other_kernel(struct guest_symbols *guest, const struct sample_message *sample,
				 struct frames *frames)
{
	const struct stack_copy *copy = sample_stack_copy(sample);
	const bool can_walk = frames->writer && copy && copy->word_size == host_arch->word_size;
	const uint64_t address = sample->addresses[0];
	struct unwinder unwinder;

	if (!guest->kernel.symbols && !guest->unreadable && guest->file_state != GUEST_FILE_WAITING)
		gather_evidence(guest, address);
	if (can_walk && !guest->kernel.cfi)
		chain_finder_add(&guest->chains, copy);
	if (!can_walk || !sample_has_guest_stack(sample)) {
		frames_add(frames, image_locate(kernel_image_at(guest, address), address), false);
		return;
	}
	unwinder_init(&unwinder, copy, true);
	frames->cut = walk_stack(&unwinder, visit_kernel, &(struct kernel_space){ guest, frames },
				 MAX_KERNEL_FRAMES);
}

/* For a Linux that is known only by its file, and so has no tasks. */
static bool is_idle_by_file(struct guest_symbols *guest, const struct sample_message *sample)
{
	const uint64_t address = sample->addresses[0];

	return guest->kernel.symbols && guest->file.is_linux &&
	       idle_role_of(&(struct idle_section){ 0 }, image_locate(&guest->kernel, address)) ==
		       CODE_IDLES;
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
		warn(guest, NOTE(kernel->orc_count ? NOTE_GUEST_ORC_UNREADABLE
						   : NOTE_GUEST_ORC_NOT_FOUND));
	}
}

static void resolve(struct guest_symbols *guest, const struct sample_message *sample,
		    uint64_t earliest, struct frames *frames, struct context_def *context)
{
	struct image *programs = &guest->fallback.programs;

	context->comm = "";
	if (guest->linux_kernel)
		watch_for_replacement(guest, sample);
	if (!guest->linux_kernel)
		watch_for_kernel(guest, sample);

	if (sample->flags & SAMPLE_STALE_ADDRESS) {
		frames_add(frames,
			   image_locate(sample->mode == MODE_USER ? programs : &guest->stale, 0),
			   false);
	} else if (guest->linux_kernel) {
		resolve_linux(guest, sample, earliest, frames, context);
	} else if (sample->mode == MODE_USER) {
		frames_add(frames, image_locate(programs, sample->addresses[0]), false);
	} else {
		resolve_other_kernel(guest, sample, frames);
		context->flags |= is_idle_by_file(guest, sample) ? CONTEXT_IDLE : 0U;
	}
	if (!guest->linux_kernel)
		update_plan(guest);
}

void guest_symbols_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			   uint64_t earliest, struct frames *frames, struct context_def *context)
{
	resolve(guest, sample, earliest, frames, context);
	write_notes(guest, frames->writer);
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
