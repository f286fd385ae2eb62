/* Sets up an unwinder, and follows frame pointers. */
#include "unwinder.h"

#include <string.h>

/* A frame pointer further up than this is some other value that the register happens to hold. */
#define MAX_FRAME_BYTES (1U << 20)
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

void unwinder_enter_program(struct unwinder *unwinder, uint32_t word_size)
{
	if (word_size != unwinder->arch->word_size)
		narrow(unwinder, arch_of_program(unwinder->arch, word_size));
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
	if (frame & (unwinder->word_size - 1) || frame - unwinder->sp > MAX_FRAME_BYTES)
		return UNWIND_LOST;
	if (!unwinder_read_word(unwinder, frame + layout.saved_ip, &ip) ||
	    !unwinder_read_word(unwinder, frame + layout.saved_fp, &unwinder->fp))
		return UNWIND_BEYOND_COPY;
	unwinder->ip = ip;
	unwinder->sp = frame + layout.caller_sp;
	unwinder->is_exact = false;
	return unwinder->ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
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
