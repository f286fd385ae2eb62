/* Sets up an unwinder, and takes the steps that need no table. */
#include "unwinder.h"

#include <string.h>

#define MAX_CODE_CACHE_BYTES (UINT64_C(2) << 30)

static struct stack_memory memory_of(const struct stack_copy *copy, enum stack_kind kind)
{
	const uint8_t *bytes = copy->borrowed ?: copy->bytes;

	for (enum stack_kind before = 0; before < kind; before++)
		bytes += copy->ranges[before].size;
	return (struct stack_memory){ bytes, copy->ranges[kind].address, copy->ranges[kind].size };
}

/* A 32-bit program has the low halves of its kernel's registers, under other numbers. */
static void narrow(struct unwinder *unwinder, const struct arch *arch)
{
	uint64_t wide[MAX_REGISTERS];

	unwinder_store_pointers(unwinder);
	memcpy(wide, unwinder->registers, sizeof(wide));
	for (size_t number = 0; number < arch->registers.count; number++)
		unwinder->registers[number] = (uint32_t)wide[arch->registers.in_parent[number]];
	unwinder->arch = arch;
	unwinder_load_pointers(unwinder);
}

static void begin_stack(struct unwinder *unwinder)
{
	const struct arch_frames *layout = &unwinder->arch->frames;

	unwinder->sp_is_vague = false;
	unwinder->signature =
		layout->signature_bits ? layout->signature_bits(unwinder->sp, unwinder->ip) : 0;
}

void unwinder_enter_program(struct unwinder *unwinder, uint32_t word_size)
{
	if (word_size != unwinder->arch->word_size)
		narrow(unwinder, arch_of_program(unwinder->arch, word_size));
	begin_stack(unwinder);
	unwinder->in_kernel = false;
	unwinder->first_fp = unwinder->fp;
	unwinder->word_size = word_size;
	unwinder->stack = memory_of(unwinder->copy, STACK_OF_PROGRAM);
	unwinder->task_stack = (struct stack_memory){ 0 };
}

void unwinder_init(struct unwinder *unwinder, const struct stack_copy *copy, bool in_kernel)
{
	const struct arch *arch = arch_by_elf_machine(copy->machine);

	memcpy(unwinder->registers, copy->registers, sizeof(copy->registers));
	unwinder->is_exact = true;
	unwinder->arch = arch;
	unwinder->copy = copy;
	unwinder_load_pointers(unwinder);
	if (!in_kernel) {
		unwinder_enter_program(unwinder, copy->word_size);
		return;
	}
	begin_stack(unwinder);
	unwinder->in_kernel = true;
	unwinder->word_size = arch->word_size;
	unwinder->stack = memory_of(copy, STACK_OF_KERNEL);
	unwinder->task_stack = memory_of(copy, STACK_OF_TASK);
}

enum unwind_result unwind_by_frame_pointer(struct unwinder *unwinder)
{
	const struct arch_frames layout = unwinder->arch->frames;
	const uint64_t frame = unwinder->fp;
	uint64_t ip;

	if (!frame)
		return UNWIND_OUTERMOST;
	if (!unwinder_may_have_record(unwinder))
		return UNWIND_LOST;
	if (!unwinder_read_word(unwinder, frame + layout.saved_ip, &ip) ||
	    !unwinder_read_word(unwinder, frame + layout.saved_fp, &unwinder->fp))
		return UNWIND_BEYOND_COPY;
	unwinder->ip = unwinder_strip(unwinder, ip);
	unwinder->sp = frame + layout.caller_sp;
	unwinder->sp_is_vague = !layout.pushed_by_call;
	unwinder->is_exact = false;
	return unwinder->ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
}

/* 0 if it cannot be the caller's. */
static uint64_t caller_in_link(const struct unwinder *unwinder, struct extent function)
{
	const struct arch *arch = unwinder->arch;

	if (!unwinder->is_exact || !arch_has_link_register(arch))
		return 0;

	const uint64_t link =
		unwinder_strip(unwinder, unwinder->registers[arch->registers.return_address]);

	return !function.after || extent_is_left(function, unwinder->ip, link) ? link : 0;
}

bool unwinder_has_only_link(const struct unwinder *unwinder, struct extent function)
{
	const uint64_t link = function.after ? caller_in_link(unwinder, function) : 0;
	uint64_t saved;

	return link &&
	       unwinder_read_word(unwinder, unwinder->fp + unwinder->arch->frames.saved_ip,
				  &saved) &&
	       unwinder_strip(unwinder, saved) != link;
}

enum unwind_result unwind_by_link(struct unwinder *unwinder, struct extent function)
{
	const uint64_t link = caller_in_link(unwinder, function);

	if (!link)
		return UNWIND_LOST;
	unwinder->ip = link;
	unwinder->is_exact = false;
	unwinder->sp_is_vague = true;
	return UNWIND_CALLER;
}

enum unwind_result unwind_by_signal_context(struct unwinder *unwinder)
{
	const struct arch *arch = unwinder->arch;
	const uint64_t frame =
		unwinder->sp_is_vague ? unwinder->fp - arch->frames.signal_record : unwinder->sp;
	uint64_t saved[MAX_REGISTERS], fp = 0;

	if (frame < unwinder->sp)
		return UNWIND_LOST;
	if (!unwinder_read(unwinder, frame + arch->frames.signal_registers, saved,
			   arch->registers.count * sizeof(*saved)))
		return UNWIND_BEYOND_COPY;
	/* Wide vector registers make the frame larger, and then this is not its start. */
	if (unwinder->sp_is_vague &&
	    (!unwinder_read_word(unwinder, unwinder->fp + arch->frames.saved_fp, &fp) || !fp ||
	     fp != saved[arch->registers.fp]))
		return UNWIND_LOST;
	memcpy(unwinder->registers, saved, arch->registers.count * sizeof(*saved));
	unwinder_load_pointers(unwinder);
	unwinder->is_exact = true;
	unwinder->sp_is_vague = false;
	return UNWIND_CALLER;
}

bool unwinder_would_skip_frames(const struct unwinder *unwinder)
{
	const struct arch_frames layout = unwinder->arch->frames;
	uint64_t fp, ip;

	if (unwinder->fp - unwinder->sp > MAX_FRAME_BYTES)
		return false;
	for (uint64_t at = unwinder->sp;
	     at < unwinder->fp && unwinder_read_word(unwinder, at + layout.saved_fp, &fp) &&
	     unwinder_read_word(unwinder, at + layout.saved_ip, &ip);
	     at += unwinder->word_size)
		if (fp == unwinder->fp &&
		    MAX(ip, unwinder->ip) - MIN(ip, unwinder->ip) < MAX_CODE_CACHE_BYTES)
			return true;
	return false;
}
