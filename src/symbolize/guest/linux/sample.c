#include "sample.h"

#include "kernel/kernel_file.h"
#include "unwind/unwinder.h"

#define MAX_KERNEL_FRAMES 256
#define MAX_PROGRAM_FRAMES 1024
#define PID_LIMIT (1U << 22)

struct walk {
	struct linux_kernel *kernel;
	struct unplaced_images *unplaced;
	const struct guest_snapshot *snapshot; /* may be NULL */
	uint64_t earliest, latest;	       /* when the sample was taken */
	struct frames *frames;
};

static enum idle_role role_at(struct linux_kernel *kernel, uint64_t address)
{
	return idle_role_of(&kernel->idle, image_locate(&kernel->image, address));
}

static struct orc_rule find_rule(const struct linux_kernel *kernel,
				 const struct guest_snapshot *snapshot,
				 const struct orc_table *table, uint64_t address)
{
	const uint64_t in_stubs = address - kernel->hypercall_page;

	return snapshot->is_pv && in_stubs < PAGE_BYTES
		       ? orc_for_pv_hypercall_page(in_stubs)
		       : orc_find(table, kernel->orc_format, address);
}

static enum idle_role role_of_caller(struct linux_kernel *kernel,
				     const struct guest_snapshot *snapshot)
{
	struct kernel_unwinder unwinder;

	kernel_unwinder_init(&unwinder, snapshot);
	if (!linux_kernel_can_unwind(kernel) ||
	    !kernel_unwinder_step(&unwinder, find_rule(kernel, snapshot, &kernel->orc,
						       unwinder.registers[REGISTER_IP])))
		return CODE_WORKS;
	return role_at(kernel, unwinder.registers[REGISTER_IP] - 1);
}

/* snapshot is NULL if the task is not known, and otherwise that of the idle task. */
static bool is_idle(struct linux_kernel *kernel, const struct guest_snapshot *snapshot,
		    uint64_t address)
{
	const enum idle_role innermost = role_at(kernel, address);

	if (snapshot && idle_needs_caller(innermost))
		return is_idling(innermost, role_of_caller(kernel, snapshot));
	return innermost == CODE_IDLES;
}

void linux_resolve_task(struct linux_kernel *kernel, const struct sample_message *sample,
			char *comm, struct context_def *context)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);

	if (snapshot &&
	    (!snapshot->has_task || snapshot->pid > PID_LIMIT || snapshot->tid > PID_LIMIT))
		snapshot = NULL;
	if (sample->mode == MODE_KERNEL && !(snapshot && snapshot->tid) &&
	    is_idle(kernel, snapshot, sample->addresses[0]))
		context->flags |= CONTEXT_IDLE;
	if (!snapshot)
		return;
	set_text(comm, COMM_BYTES, snapshot->comm);
	context->comm = comm;
	context->pid = snapshot->pid;
	context->tid = snapshot->tid;
}

/* Gives the table that describes that place, which is empty for generated code; or NULL. */
static const struct orc_table *add_kernel_frame(struct walk *walk, uint64_t address, bool is_return)
{
	static const struct orc_table none;
	struct linux_kernel *kernel = walk->kernel;

	if (text_ranges_have(&kernel->text, address)) {
		frames_add(walk->frames, image_locate(&kernel->image, address), is_return);
		return &kernel->orc;
	}
	if (address > kernel->text.end && is_linux_module_address(address)) {
		struct guest_module *module = guest_modules_find(
			&kernel->modules, address, walk->earliest, walk->latest, walk->snapshot);

		frames_add(
			walk->frames,
			image_locate(module ? &module->image : &walk->unplaced->modules, address),
			is_return);
		if (!module)
			return kernel->layout.modules.known || kernel->keeps_frame_pointers ? &none
											    : NULL;
		return module->orc.count || kernel->keeps_frame_pointers ? &module->orc : NULL;
	}
	/* From a place that no call returns to, the stack cannot be trusted. */
	if (!walk->frames->count)
		frames_add(walk->frames, image_locate(&walk->unplaced->elsewhere, address), false);
	return NULL;
}

static bool locate_in_program(const struct walk *walk, uint64_t address, struct location *location)
{
	return walk->snapshot &&
	       guest_programs_locate(&walk->kernel->programs, walk->snapshot, address, location);
}

static void add_program_frame(struct walk *walk, uint64_t address)
{
	struct location location;

	if (!locate_in_program(walk, address, &location))
		location = image_locate(&walk->unplaced->programs, address);
	frames_add(walk->frames, location, false);
}

static void begin_in_program(struct unwinder *unwinder, const struct guest_snapshot *snapshot,
			     const uint64_t *registers, uint32_t word_size)
{
	/* The same registers by their numbers in 32-bit code. */
	static const uint8_t narrow[] = { 0, 2, 1, 3, REGISTER_SP, REGISTER_BP, 4, 5, REGISTER_IP };
	struct stack_copy header = { .word_size = word_size };

	memcpy(header.registers, registers, sizeof(header.registers));
	for (size_t i = 0; word_size == 4 && i < ARRAY_LEN(narrow); i++)
		header.registers[i] = (uint32_t)registers[narrow[i]];
	unwinder_init(unwinder, &header);
	unwinder->stack = snapshot_stack_bytes(snapshot, STACK_OF_PROGRAM);
	unwinder->stack_address = snapshot->stacks[STACK_OF_PROGRAM].address;
	unwinder->stack_size = snapshot->stacks[STACK_OF_PROGRAM].size;
}

/* Without the guest's files, one frame stands for a program. */
static enum cut_reason unwind_program(struct walk *walk, const uint64_t *registers,
				      uint32_t word_size)
{
	enum cut_reason cut = CUT_NO_MAPPING;
	struct unwinder unwinder;

	if (!walk->kernel->memory->root) {
		add_program_frame(walk, registers[REGISTER_IP]);
		return CUT_GUEST_NO_ROOT;
	}
	begin_in_program(&unwinder, walk->snapshot, registers, word_size);
	for (size_t depth = 0; depth < MAX_PROGRAM_FRAMES; depth++) {
		uint64_t address = unwinder_address(&unwinder);
		struct location location;

		if (!locate_in_program(walk, address, &location)) {
			if (!depth)
				frames_add(walk->frames,
					   image_locate(&walk->unplaced->programs, address), false);
			return cut;
		}
		if (location.image == &walk->kernel->programs.uncertain) {
			frames_add(walk->frames, location, depth);
			return CUT_NO_MAPPING;
		}

		bool is_return = !unwinder.is_exact;
		const struct unwind_rule *rule = image_frame_rule(&location, &is_return);

		frames_add(walk->frames, location, is_return);

		enum unwind_result result = unwinder_step(&unwinder, rule);

		if (result == UNWIND_OUTERMOST && !rule && !location.image->cfi)
			result = UNWIND_LOST;
		cut = unwind_why_cut(result, image_why_cut(location.image, rule),
				     unwinder.stack_size == PROGRAM_STACK_BYTES ? CUT_END_OF_COPY
										: CUT_GUEST_MEMORY);
		if (result != UNWIND_CALLER)
			return cut;
	}
	return CUT_OWN_DEPTH;
}

static bool is_in(const struct linux_kernel *kernel, uint64_t address, const char *prefix)
{
	struct symbol_def symbol;

	return symtab_find(&kernel->functions, address, &symbol) &&
	       strncmp(symbol.name, prefix, strlen(prefix)) == 0;
}

static enum cut_reason why_kernel_stack_ends(const struct walk *walk, struct orc_rule rule)
{
	/* A task that has a program did not begin in the kernel. */
	if (rule.type == ORC_END)
		return walk->snapshot->mm ? CUT_IN_TRANSITION : CUT_NONE;
	if (rule.type == ORC_UNKNOWN)
		return CUT_NO_UNWIND_TABLE;
	if (rule.type == ORC_FRAME_POINTER)
		return walk->kernel->keeps_frame_pointers ? CUT_FRAME_POINTER : CUT_NO_UNWIND_TABLE;
	return walk->snapshot->stacks[STACK_IN_USE].size ? CUT_UNWIND_FAILED : CUT_GUEST_MEMORY;
}

static enum cut_reason unwind_kernel(struct walk *walk)
{
	const struct copied_stack *own = &walk->snapshot->stacks[STACK_OF_TASK];
	const struct linux_layout *layout = &walk->kernel->layout;
	struct kernel_unwinder unwinder;
	bool in_exec = false;

	kernel_unwinder_init(&unwinder, walk->snapshot);
	for (size_t depth = 0; depth < MAX_KERNEL_FRAMES; depth++) {
		uint64_t address = unwinder.registers[REGISTER_IP] - !unwinder.is_exact;
		const struct orc_table *table = add_kernel_frame(walk, address, !unwinder.is_exact);

		if (!table)
			return is_linux_module_address(address) ? CUT_NO_UNWIND_TABLE
								: CUT_NO_MAPPING;
		/* For a moment in a switch of tasks, the stack is already that of the next one. */
		if (own->size && unwinder.registers[REGISTER_SP] - own->address > own->size &&
		    is_in(walk->kernel, address, "__switch_to")) {
			if (!kernel_unwinder_leave_switch(&unwinder, layout->switch_bp,
							  layout->switch_return))
				return CUT_IN_TRANSITION;
			continue;
		}
		/* There the saved registers are still those of a program that has been unmapped. */
		in_exec |= is_in(walk->kernel, address, "load_elf_binary");

		const struct orc_rule rule =
			find_rule(walk->kernel, walk->snapshot, table, address);

		if (rule.type <= ORC_END ? !kernel_unwinder_leave_entry(&unwinder)
					 : !kernel_unwinder_step(&unwinder, rule))
			return why_kernel_stack_ends(walk, rule);
		if (unwinder.word_size)
			return in_exec ? CUT_IN_TRANSITION
				       : unwind_program(walk, unwinder.registers,
							unwinder.word_size);
	}
	return CUT_OWN_DEPTH;
}

void linux_resolve_frames(struct linux_kernel *kernel, struct unplaced_images *unplaced,
			  const struct sample_message *sample, uint64_t earliest,
			  struct frames *frames)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	struct walk walk = { kernel, unplaced, snapshot, earliest, sample->header.time, frames };
	bool wants_stack = snapshot && snapshot->wants_stack && frames->writer;

	if (sample->mode == MODE_USER && wants_stack) {
		frames->cut = unwind_program(&walk, snapshot->registers, snapshot->word_size);
	} else if (sample->mode == MODE_USER) {
		add_program_frame(&walk, sample->addresses[0]);
	} else if (wants_stack && linux_kernel_can_unwind(kernel)) {
		frames->cut = unwind_kernel(&walk);
	} else {
		add_kernel_frame(&walk, sample->addresses[0], false);
		if (wants_stack || sample->inner_frames > 1)
			frames->cut = CUT_GUEST_KERNEL;
	}
}
