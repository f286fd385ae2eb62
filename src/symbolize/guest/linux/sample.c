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
	uint64_t time;
	struct frames *frames;
};

/* The idle task also takes interrupts, and that is work. */
static bool is_waiting(const struct linux_kernel *kernel, uint64_t address)
{
	static const char *const marks[] = { "idle", "halt", "mwait", "xen_hypercall" };
	struct symbol_def symbol;

	if (!symtab_find(&kernel->functions, address, &symbol))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(marks); i++)
		if (strstr(symbol.name, marks[i]))
			return true;
	return false;
}

void linux_resolve_task(const struct linux_kernel *kernel, const struct sample_message *sample,
			char *comm, struct context_def *context)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);

	if (!snapshot || !snapshot->has_task || snapshot->pid > PID_LIMIT ||
	    snapshot->tid > PID_LIMIT)
		return;
	set_text(comm, COMM_BYTES, snapshot->comm);
	context->comm = comm;
	context->pid = snapshot->pid;
	context->tid = snapshot->tid;
	if (!snapshot->tid && sample->mode == MODE_KERNEL &&
	    is_waiting(kernel, sample->addresses[0]))
		context->flags |= CONTEXT_IDLE;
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
		struct guest_module *module =
			guest_modules_find(&kernel->modules, address, walk->time, walk->snapshot);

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
	return walk->snapshot && guest_programs_locate(&walk->kernel->programs, walk->snapshot,
						       walk->time, address, location);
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

/* Returns whether the stack is whole. Without the guest's files, one frame stands for a program. */
static bool unwind_program(struct walk *walk, const uint64_t *registers, uint32_t word_size)
{
	enum unwind_result result = UNWIND_CALLER;
	struct unwinder unwinder;

	if (!walk->kernel->memory->root) {
		add_program_frame(walk, registers[REGISTER_IP]);
		return true;
	}
	begin_in_program(&unwinder, walk->snapshot, registers, word_size);
	for (size_t depth = 0; result == UNWIND_CALLER && depth < MAX_PROGRAM_FRAMES; depth++) {
		uint64_t address = unwinder_address(&unwinder);
		struct location location;

		if (!locate_in_program(walk, address, &location)) {
			if (!depth)
				frames_add(walk->frames,
					   image_locate(&walk->unplaced->programs, address), false);
			return false;
		}

		bool is_return = !unwinder.is_exact;
		const struct unwind_rule *rule = image_frame_rule(&location, &is_return);

		frames_add(walk->frames, location, is_return);
		result = unwinder_step(&unwinder, rule);
		if (result == UNWIND_OUTERMOST && !rule && !location.image->cfi)
			return false;
	}
	return result == UNWIND_OUTERMOST;
}

static bool is_in(const struct linux_kernel *kernel, uint64_t address, const char *prefix)
{
	struct symbol_def symbol;

	return symtab_find(&kernel->functions, address, &symbol) &&
	       strncmp(symbol.name, prefix, strlen(prefix)) == 0;
}

/* Returns whether the stack is whole. */
static bool unwind_kernel(struct walk *walk)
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
			return false;
		/* For a moment in a switch of tasks, the stack is already that of the next one. */
		if (own->size && unwinder.registers[REGISTER_SP] - own->address > own->size &&
		    is_in(walk->kernel, address, "__switch_to")) {
			if (!kernel_unwinder_leave_switch(&unwinder, layout->switch_bp,
							  layout->switch_return))
				return false;
			continue;
		}
		/* There the saved registers are still those of a program that has been unmapped. */
		in_exec |= is_in(walk->kernel, address, "load_elf_binary");

		uint64_t in_stubs = address - walk->kernel->hypercall_page;
		struct orc_rule rule = walk->snapshot->is_pv && in_stubs < PAGE_BYTES
					       ? orc_for_pv_hypercall_page(in_stubs)
					       : orc_find(table, walk->kernel->orc_format, address);

		/* A task that has a program did not begin in the kernel. */
		if (rule.type <= ORC_END ? !kernel_unwinder_leave_entry(&unwinder)
					 : !kernel_unwinder_step(&unwinder, rule))
			return rule.type == ORC_END && !walk->snapshot->mm;
		if (unwinder.word_size)
			return !in_exec &&
			       unwind_program(walk, unwinder.registers, unwinder.word_size);
	}
	return false;
}

void linux_resolve_frames(struct linux_kernel *kernel, struct unplaced_images *unplaced,
			  const struct sample_message *sample, struct frames *frames)
{
	const struct guest_snapshot *snapshot = sample_snapshot(sample);
	struct walk walk = { kernel, unplaced, snapshot, sample->header.time, frames };
	bool wants_stack = snapshot && snapshot->wants_stack;

	if (sample->mode == MODE_USER && wants_stack) {
		frames->cut = !unwind_program(&walk, snapshot->registers, snapshot->word_size);
	} else if (sample->mode == MODE_USER) {
		add_program_frame(&walk, sample->addresses[0]);
	} else if (wants_stack && linux_kernel_can_unwind(kernel)) {
		frames->cut = !unwind_kernel(&walk);
	} else {
		add_kernel_frame(&walk, sample->addresses[0], false);
		frames->cut |= wants_stack || sample->inner_frames > 1;
	}
}
