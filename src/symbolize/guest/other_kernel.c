/* Places a kernel's addresses, gathers what a file can be checked by later, and walks its stacks.
 */
#include "other_kernel.h"

#define UNIKERNEL_STACK_BYTES (32U << 10)
#define MAX_KERNEL_FRAMES 256

void other_kernel_update_plan(struct guest_symbols *guest)
{
	struct guest_plan plan = { 0 };

	if (guest->kernel.cfi)
		plan.stack_bytes = UNIKERNEL_STACK_BYTES;
	else if (guest->may_keep_frame_pointers)
		plan = chain_finder_plan(&guest->chains);
	plan.hypercalls_start = guest->hypercalls.code.start;
	plan.hypercalls_end = guest->hypercalls.code.end;
	if (plan.stack_bytes != guest->plan.stack_bytes ||
	    plan.hypercalls_start != guest->plan.hypercalls_start ||
	    plan.hypercalls_end != guest->plan.hypercalls_end ||
	    plan.probe_period != guest->plan.probe_period)
		guest_memory_post_plan(&guest->memory, &plan);
	guest->plan = plan;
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

static struct frame_rule rule_without_table(struct guest_symbols *guest,
					    const struct unwinder *unwinder)
{
	enum caller_place place = CALLER_IN_RECORD;
	const enum cut_reason cut =
		unwinder->is_exact && arch_has_link_register(unwinder->arch)
			? guest_caller_place(&guest->memory, &guest->code, unwinder->ip, &place)
			: CUT_NONE;

	if (cut)
		return end_of_walk(cut);
	if (place == CALLER_IN_RECORD)
		return chain_rule(unwinder);
	return (struct frame_rule){ .method = METHOD_LINK, .why_cut = CUT_FRAME_POINTER };
}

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
	return space->guest->may_keep_frame_pointers ? rule_without_table(space->guest, unwinder)
						     : end_of_walk(CUT_GUEST_KERNEL);
}

static void add_frames(struct guest_symbols *guest, const struct sample_message *sample,
		       struct frames *frames)
{
	const struct stack_copy *copy = sample_stack_copy(sample);
	const bool can_walk = frames->writer && copy && copy->word_size == host_arch->word_size;
	const uint64_t address = sample->addresses[0];
	struct unwinder unwinder;

	if (!guest->kernel.symbols && !guest->unreadable && guest->file_state != GUEST_FILE_WAITING)
		gather_evidence(guest, address);
	if (can_walk && !guest->kernel.cfi && sample_snapshot(sample)->wants_stack)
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

void other_kernel_resolve(struct guest_symbols *guest, const struct sample_message *sample,
			  struct frames *frames, struct context_def *context)
{
	add_frames(guest, sample, frames);
	context->flags |= is_idle_by_file(guest, sample) ? CONTEXT_IDLE : 0U;
}
