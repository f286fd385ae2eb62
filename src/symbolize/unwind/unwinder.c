/* Sets up an unwinder, reads its memory, and follows frame pointers. */
#include "unwinder.h"

#include <string.h>

/* A frame pointer further up than this is some other value that the register happens to hold. */
#define MAX_FRAME_BYTES (1U << 20)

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
	const struct unwinder wide = *unwinder;

	unwinder->arch = arch;
	for (uint8_t number = 0; number < arch->registers.count; number++)
		UNWINDER_REGISTER(unwinder, number) =
			(uint32_t)UNWINDER_REGISTER(&wide, arch->registers.in_parent[number]);
}

void unwinder_enter_program(struct unwinder *unwinder, uint32_t word_size)
{
	if (word_size != unwinder->arch->word_size)
		narrow(unwinder, arch_of_program(unwinder->arch, word_size));
	unwinder->in_kernel = false;
	unwinder->word_size = word_size;
	unwinder->stack = memory_of(unwinder->copy, STACK_OF_PROGRAM);
	unwinder->task_stack.size = 0;
}

void unwinder_init(struct unwinder *unwinder, const struct stack_copy *copy, bool in_kernel)
{
	const struct arch *arch = arch_by_elf_machine(copy->machine);

	memcpy(unwinder->registers, copy->registers, sizeof(copy->registers));
	unwinder->ip = copy->registers[arch->registers.ip];
	unwinder->sp = copy->registers[arch->registers.sp];
	unwinder->fp = copy->registers[arch->registers.fp];
	unwinder->is_exact = true;
	unwinder->arch = arch;
	unwinder->copy = copy;
	if (!in_kernel) {
		unwinder_enter_program(unwinder, copy->word_size);
		return;
	}
	unwinder->in_kernel = true;
	unwinder->word_size = arch->word_size;
	unwinder->stack = memory_of(copy, STACK_OF_KERNEL);
	unwinder->task_stack = memory_of(copy, STACK_OF_TASK);
}

static inline bool read_from(const struct stack_memory *memory, uint64_t address, void *to,
			     size_t size)
{
	if (size > memory->size || address - memory->address > memory->size - size)
		return false;
	memcpy(to, memory->bytes + (address - memory->address), size);
	return true;
}

bool unwinder_read(const struct unwinder *unwinder, uint64_t address, void *to, size_t size)
{
	return read_from(&unwinder->stack, address, to, size) ||
	       read_from(&unwinder->task_stack, address, to, size);
}

bool unwinder_read_word(const struct unwinder *unwinder, uint64_t address, uint64_t *word)
{
	uint32_t half;

	if (unwinder->word_size == sizeof(*word))
		return unwinder_read(unwinder, address, word, sizeof(*word));
	if (!unwinder_read(unwinder, address, &half, sizeof(half)))
		return false;
	*word = half;
	return true;
}

enum unwind_result unwind_by_frame_pointer(struct unwinder *unwinder)
{
	const struct arch_frames layout = unwinder->arch->frames;
	const uint64_t frame = unwinder->fp;

	if (!frame)
		return UNWIND_OUTERMOST;
	if (frame & (unwinder->word_size - 1) || frame - unwinder->sp > MAX_FRAME_BYTES)
		return UNWIND_LOST;
	if (!unwinder_read_word(unwinder, frame + layout.saved_ip, &unwinder->ip) ||
	    !unwinder_read_word(unwinder, frame + layout.saved_fp, &unwinder->fp))
		return UNWIND_BEYOND_COPY;
	unwinder->sp = frame + layout.caller_sp;
	unwinder->is_exact = false;
	return unwinder->ip ? UNWIND_CALLER : UNWIND_OUTERMOST;
}
