/* A Linux guest's kernel and processes as address spaces for the stack walker, and its idle task.
 */
#include "sample.h"

#include "kernel/kernel_file.h"
#include "unwind/chain.h"

#define MAX_KERNEL_FRAMES 256
#define MAX_PROGRAM_FRAMES 1024

struct linux_space {
	struct linux_kernel *kernel;
	struct fallback_images *fallback;
	const struct guest_snapshot *snapshot; /* may be NULL */
	uint64_t earliest, latest;	       /* when the sample was taken */
	struct frames *frames;
	bool in_exec;
	bool is_asleep;
	enum wait_kind wait;
	size_t in_scheduler; /* of the innermost frames */
};

static enum idle_role role_at(struct linux_kernel *kernel, uint64_t address)
{
	return idle_role_of(&kernel->idle, image_locate(&kernel->image, address));
}

static struct orc_rule find_rule(struct linux_kernel *kernel, const struct guest_snapshot *snapshot,
				 const struct orc_table *table, const struct unwinder *unwinder)
{
	const uint64_t address = unwinder_address(unwinder);
	const uint64_t in_stubs = address - kernel->hypercall_page;

	if (snapshot && in_stubs < XEN_PAGE_BYTES && (snapshot->is_pv || !table->count))
		return orc_for_hypercall_page(in_stubs, snapshot->is_pv);
	if (!table->count && kernel->frame_pointers.are_kept)
		return frame_pointers_rule(kernel, unwinder);
	return orc_find(table, kernel->orc_format, address);
}

static enum idle_role role_of_caller(struct linux_kernel *kernel,
				     const struct sample_message *sample)
{
	struct unwinder unwinder;

	if (kernel->is_arm64 || !linux_kernel_can_unwind(kernel))
		return CODE_WORKS;
	unwinder_init(&unwinder, sample_stack_copy(sample), true);

	const struct orc_rule rule =
		find_rule(kernel, sample_snapshot(sample), &kernel->orc, &unwinder);

	if (rule.type <= ORC_END || unwind_by_orc(&unwinder, rule) != UNWIND_CALLER)
		return CODE_WORKS;
	return role_at(kernel, unwinder.ip - 1);
}

/* For a sample of the idle task, or of one that is not known. */
static bool is_idle(struct linux_kernel *kernel, const struct sample_message *sample,
		    bool in_idle_task)
{
	const enum idle_role innermost = role_at(kernel, sample->addresses[0]);

	if (in_idle_task && idle_needs_caller(innermost))
		return is_idling(innermost, role_of_caller(kernel, sample));
	return innermost == CODE_IDLES;
}

void linux_resolve_task(struct linux_kernel *kernel, const struct sample_message *sample,
			char *comm, struct context_def *context)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);

	if (snapshot && (!snapshot->has_task || snapshot->pid > LINUX_PID_LIMIT ||
			 snapshot->tid > LINUX_PID_LIMIT))
		snapshot = NULL;
	if (sample->mode == MODE_KERNEL && !(snapshot && snapshot->tid) &&
	    is_idle(kernel, sample, snapshot != NULL))
		context->flags |= CONTEXT_IDLE;
	if (!snapshot)
		return;
	set_text(comm, COMM_BYTES, snapshot->comm);
	context->comm = comm;
	context->pid = snapshot->pid;
	context->tid = snapshot->tid;
}

/* With page-table isolation, arm64 runs its first and last instructions from a fixed address. */
static bool is_in_trampoline(const struct linux_kernel *kernel, uint64_t address)
{
	return kernel->layout.mappings.vmalloc_end &&
	       address >= kernel->layout.mappings.vmalloc_end;
}

/* Gives the table that describes that place, which is empty for JIT code; or NULL. */
static const struct orc_table *add_kernel_frame(struct linux_space *space, uint64_t address,
						bool is_return)
{
	static const struct orc_table none;
	struct linux_kernel *kernel = space->kernel;

	if (text_ranges_have(&kernel->text, address)) {
		frames_add(space->frames, image_locate(&kernel->image, address), is_return);
		return &kernel->orc;
	}
	if (is_in_trampoline(kernel, address) && !is_return) {
		frames_add(space->frames, image_locate(&kernel->trampoline, 0), false);
		return &none;
	}
	if ((address > kernel->text.end || kernel->is_arm64) &&
	    range_has(host_arch->addresses.linux_modules, address)) {
		struct guest_module *module = guest_modules_find(
			&kernel->modules, address, space->earliest, space->latest, space->snapshot);
		struct location location =
			image_locate(module ? &module->image : &space->fallback->modules, address);

		if (!module)
			guest_bpf_locate(&kernel->bpf, address,
					 (struct bpf_moment){
						 space->earliest, space->latest,
						 space->snapshot ? space->snapshot->bpf_stamp : 0 },
					 &location);
		frames_add(space->frames, location, is_return);
		if (!module)
			return kernel->layout.modules.known || kernel->frame_pointers.are_kept
				       ? &none
				       : NULL;
		return module->orc.count || kernel->frame_pointers.are_kept ? &module->orc : NULL;
	}
	/* From a place that no call returns to, the stack cannot be trusted. */
	if (!space->frames->count)
		frames_add(space->frames, image_locate(&space->fallback->elsewhere, address),
			   false);
	return NULL;
}

static bool locate_in_program(const struct linux_space *space, uint64_t address,
			      struct location *location)
{
	const struct program_sample sample = { space->snapshot, space->latest,
					       space->frames->writer };

	return space->snapshot &&
	       guest_programs_locate(&space->kernel->programs, &sample, address, location);
}

static void add_program_frame(struct linux_space *space, uint64_t address)
{
	struct location location;

	guest_memory_begin_work(space->kernel->memory);
	if (!locate_in_program(space, address, &location))
		location = image_locate(&space->fallback->programs, address);
	frames_add(space->frames, location, false);
	guest_memory_end_work(space->kernel->memory);
}

static struct frame_rule visit_program(void *context, const struct unwinder *unwinder, size_t depth)
{
	struct linux_space *space = context;
	const uint64_t address = unwinder_address(unwinder);
	bool is_return = !unwinder->is_exact;
	struct location location;

	if (!locate_in_program(space, address, &location)) {
		if (!depth)
			frames_add(space->frames, image_locate(&space->fallback->programs, address),
				   false);
		return (struct frame_rule){ .method = METHOD_NO_CODE };
	}

	const struct frame_rule rule = location.image == &space->kernel->programs.uncertain
					       ? end_of_walk(CUT_NO_MAPPING)
					       : guest_file_frame_rule(&location, &is_return);

	frames_add(space->frames, location, is_return);
	return rule;
}

static bool is_in(const struct linux_kernel *kernel, uint64_t address, const char *prefix)
{
	struct symbol_def symbol;

	return symtab_find(&kernel->functions, address, &symbol) &&
	       strncmp(symbol.name, prefix, strlen(prefix)) == 0;
}

/* Without ORC, and before Linux 4.19 with it, nothing else marks the end of a stack. */
static bool starts_thread(const struct linux_kernel *kernel, const struct unwinder *unwinder)
{
	static const char *const prefixes[] = {
		"ret_from_fork",
		"secondary_startup_64",
		"common_startup_64",
		"start_cpu",
		"start_secondary",
		"x86_64_start_kernel",
		"startup_xen",
		"xen_start_kernel",
		"asm_cpu_bringup_and_idle",
		"cpu_bringup_and_idle",
	};
	struct symbol_def symbol;

	if (unwinder->is_exact ||
	    !symtab_find(&kernel->functions, unwinder_address(unwinder), &symbol))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
		if (*symbol.name == *prefixes[i] &&
		    strncmp(symbol.name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

/* A task that has a program did not begin in the kernel. */
static enum cut_reason why_thread_begins(const struct linux_space *space)
{
	return !space->snapshot || is_upper_half(space->snapshot->mm) ? CUT_IN_TRANSITION
								      : CUT_NONE;
}

static enum cut_reason why_kernel_stack_ends(const struct linux_space *space,
					     const struct unwinder *unwinder, struct orc_rule rule)
{
	const bool is_described = rule.type != ORC_UNKNOWN && rule.type < ORC_FRAME_POINTER;

	if (rule.type == ORC_END || (!is_described && starts_thread(space->kernel, unwinder)))
		return why_thread_begins(space);
	if (rule.type == ORC_UNKNOWN)
		return CUT_NO_UNWIND_TABLE;
	if (rule.type == ORC_FRAME_POINTER)
		return space->kernel->frame_pointers.are_kept ? CUT_FRAME_POINTER
							      : CUT_NO_UNWIND_TABLE;
	return unwinder->stack.size ? CUT_UNWIND_FAILED : CUT_GUEST_MEMORY;
}

/* For a moment in a switch of tasks, the stack is already that of the next one. */
static bool has_left_task(const struct linux_space *space, const struct unwinder *unwinder)
{
	const struct stack_memory *own = &unwinder->task_stack;

	return own->size && unwinder->sp - own->address > own->size &&
	       is_in(space->kernel, unwinder_address(unwinder), "__switch_to");
}

/* The task's own stack then has the frame that the switch left there. */
static struct frame_rule rule_of_switch(const struct linux_space *space)
{
	const struct linux_layout *layout = &space->kernel->layout;
	const uint64_t size = layout->switch_return + sizeof(uint64_t);

	if (!layout->switch_return)
		return end_of_walk(CUT_IN_TRANSITION);
	return (struct frame_rule){
		.method = METHOD_ORC,
		.why_cut = CUT_IN_TRANSITION,
		.orc = { .type = ORC_CALL,
			 .sp_base = ORC_BASE_GIVEN,
			 .given_sp = space->snapshot ? space->snapshot->saved_sp + size : 0,
			 .bp_base = ORC_BASE_CALLER_SP,
			 .bp_offset = (int16_t)(layout->switch_bp - size) }
	};
}

static void note_wait(struct linux_space *space, uint64_t address, size_t depth)
{
	struct symbol_def symbol;

	if (!linux_kernel_find_function(space->kernel, address, &symbol))
		return;
	space->wait = space->wait ?: wait_in_function(symbol.name);
	space->in_scheduler += depth == space->in_scheduler && is_scheduler_function(symbol.name);
}

static struct frame_rule rule_on_arm64(const struct linux_space *space,
				       const struct unwinder *unwinder)
{
	struct linux_kernel *kernel = space->kernel;
	const uint64_t address = unwinder_address(unwinder);
	const bool in_entry_code = range_has(kernel->frame_pointers.entry_code, address);
	struct code_cache *code = text_ranges_have(&kernel->text, address) ? &kernel->code : NULL;
	enum caller_place place = CALLER_IN_RECORD;

	/* Entry code may have saved or restored only some of the registers. */
	if (is_in_trampoline(kernel, address) || (unwinder->is_exact && in_entry_code))
		return end_of_walk(CUT_IN_TRANSITION);

	const enum cut_reason cut =
		unwinder->is_exact ? guest_caller_place(kernel->memory, code, address, &place)
				   : CUT_NONE;

	if (cut)
		return end_of_walk(cut);
	if (place == CALLER_IN_LINK)
		return (struct frame_rule){ .method = METHOD_LINK, .why_cut = CUT_FRAME_POINTER };
	if (linux_record_is_last(unwinder))
		return end_of_walk(why_thread_begins(space));
	return (struct frame_rule){ .method = METHOD_LINUX_RECORD,
				    .why_cut = unwinder->stack.size ? CUT_FRAME_POINTER
								    : CUT_GUEST_MEMORY,
				    .in_entry_code = in_entry_code };
}

static struct frame_rule visit_kernel(void *context, const struct unwinder *unwinder, size_t depth)
{
	struct linux_space *space = context;
	const uint64_t address = unwinder_address(unwinder);

	if (!unwinder->in_kernel)
		return end_of_walk(CUT_NONE);

	const struct orc_table *table = add_kernel_frame(space, address, !unwinder->is_exact);

	if (space->is_asleep)
		note_wait(space, address, depth);
	if (!table)
		return end_of_walk(range_has(host_arch->addresses.linux_modules, address)
					   ? CUT_NO_UNWIND_TABLE
					   : CUT_NO_MAPPING);
	if (!space->kernel->is_arm64 && has_left_task(space, unwinder))
		return rule_of_switch(space);
	space->in_exec |= is_in(space->kernel, address, "load_elf_binary");
	if (space->kernel->is_arm64)
		return rule_on_arm64(space, unwinder);

	const struct orc_rule rule = find_rule(space->kernel, space->snapshot, table, unwinder);

	return (struct frame_rule){ .method = METHOD_ORC,
				    .why_cut = why_kernel_stack_ends(space, unwinder, rule),
				    .orc = rule };
}

static bool locate_surely(void *context, uint64_t address, struct location *location)
{
	const struct linux_space *space = context;

	return locate_in_program(space, address, location) &&
	       location->image != &space->kernel->programs.uncertain;
}

static enum cut_reason unwind_program(struct linux_space *space, struct unwinder *unwinder,
				      struct frame_chain chain)
{
	guest_memory_begin_work(space->kernel->memory);

	enum cut_reason cut = walk_stack(unwinder, visit_program, space, MAX_PROGRAM_FRAMES);

	chain.why_short = CUT_OWN_DEPTH;
	chain.locate = locate_surely;
	chain.space = space;
	chain.find_rule = guest_file_frame_rule;
	chain.gap = &space->fallback->gap;
	if (cut && unwinder->word_size == sizeof(uint64_t))
		cut = follow_chain(&chain, unwinder, cut, space->frames);
	guest_memory_end_work(space->kernel->memory);
	return cut;
}

/* A thread that has never run will return to the first instruction of a function. */
static bool leave_switch(const struct linux_space *space, struct unwinder *unwinder)
{
	struct symbol_def symbol;

	if (!space->kernel->is_arm64 &&
	    unwind_by_orc(unwinder, rule_of_switch(space).orc) != UNWIND_CALLER)
		return false;
	unwinder->is_exact = linux_kernel_find_function(space->kernel, unwinder->ip, &symbol) &&
			     symbol.start == unwinder->ip;
	return true;
}

static enum cut_reason unwind(struct linux_space *space, const struct sample_message *sample)
{
	struct unwinder unwinder;

	unwinder_init(&unwinder, sample_stack_copy(sample), sample->mode != MODE_USER);
	if (space->is_asleep && !leave_switch(space, &unwinder))
		return CUT_GUEST_MEMORY;

	const enum cut_reason cut = walk_stack(&unwinder, visit_kernel, space, MAX_KERNEL_FRAMES);

	if (unwinder.in_kernel)
		return cut;
	/* The saved registers are then still those of a program that has been unmapped. */
	if (space->in_exec)
		return CUT_IN_TRANSITION;
	return unwind_program(space, &unwinder, frame_chain_of(sample));
}

void linux_resolve_frames(struct linux_kernel *kernel, struct fallback_images *fallback,
			  const struct sample_message *sample, uint64_t earliest,
			  struct frames *frames)
{
	struct linux_space space = { .kernel = kernel,
				     .fallback = fallback,
				     .snapshot = sample_snapshot(sample),
				     .earliest = earliest,
				     .latest = sample->header.time,
				     .frames = frames };

	kernel->memory->sampled_at = sample->header.time;
	if (frames->writer && sample_has_guest_stack(sample) &&
	    (sample->mode == MODE_USER || linux_kernel_can_unwind(kernel)))
		frames->cut = unwind(&space, sample);
	else if (sample->mode == MODE_USER)
		add_program_frame(&space, sample->addresses[0]);
	else
		add_kernel_frame(&space, sample->addresses[0], false);
}

enum wait_kind linux_resolve_sleep(struct linux_kernel *kernel, struct fallback_images *fallback,
				   const struct sample_message *sample, struct frames *frames)
{
	struct linux_space space = { .kernel = kernel,
				     .fallback = fallback,
				     .snapshot = sample_snapshot(sample),
				     .earliest = sample->header.time,
				     .latest = sample->header.time,
				     .frames = frames,
				     .is_asleep = true,
				     .wait = sample->wait };

	if (linux_kernel_can_unwind(kernel))
		frames->cut = unwind(&space, sample);
	if (space.in_scheduler < frames->count) {
		frames->count -= space.in_scheduler;
		memmove(frames->ids, frames->ids + space.in_scheduler,
			frames->count * sizeof(*frames->ids));
	}
	return space.wait ?: WAIT_OTHER;
}
