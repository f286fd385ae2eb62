/* The registers of one frame of a sample, and the copied memory in which to find the next. */
#pragma once

#include <xprof/stream/message.h>

struct stack_memory {
	const uint8_t *bytes;
	uint64_t address, size;
};

struct unwinder {
	uint64_t ip, sp, fp;
	uint64_t first_fp; /* the program's, in its innermost frame */
	bool is_exact;	   /* ip is where it was interrupted, not an address to return to */
	bool in_kernel;
	uint32_t word_size;
	const struct arch *arch; /* of the code that it is in */
	const struct stack_copy *copy;
	struct stack_memory stack;
	struct stack_memory task_stack;	   /* in a kernel that has switched stacks */
	uint64_t registers[MAX_REGISTERS]; /* by DWARF's numbers; see below for those three */
};

enum unwind_result {
	UNWIND_CALLER,
	UNWIND_OUTERMOST,
	UNWIND_BEYOND_COPY, /* the caller's frame was not copied */
	UNWIND_LOST,
};

/* The copy must outlive it. in_kernel says whose registers it has. */
void unwinder_init(struct unwinder *unwinder, const struct stack_copy *copy, bool in_kernel);

/* Goes on in a program, once the kernel's frames have given its registers. */
void unwinder_enter_program(struct unwinder *unwinder, uint32_t word_size);

/* The address to look up for this frame: a return address is moved back into its call. */
static inline uint64_t unwinder_address(const struct unwinder *unwinder)
{
	return unwinder->ip - !unwinder->is_exact;
}

/*
 * Most steps need only ip, sp and fp, which are apart so that they cost no lookup. A step that goes
 * by DWARF's numbers puts them among the other registers first, and takes them back after.
 */
static inline void unwinder_store_pointers(struct unwinder *unwinder)
{
	const struct arch_registers *numbers = &unwinder->arch->registers;

	unwinder->registers[numbers->ip] = unwinder->ip;
	unwinder->registers[numbers->sp] = unwinder->sp;
	unwinder->registers[numbers->fp] = unwinder->fp;
}

static inline void unwinder_load_pointers(struct unwinder *unwinder)
{
	const struct arch_registers *numbers = &unwinder->arch->registers;

	unwinder->ip = unwinder->registers[numbers->ip];
	unwinder->sp = unwinder->registers[numbers->sp];
	unwinder->fp = unwinder->registers[numbers->fp];
}

static inline bool stack_memory_read(const struct stack_memory *memory, uint64_t address, void *to,
				     size_t size)
{
	const uint64_t within = address - memory->address;

	if (within >= memory->size || memory->size - within < size)
		return false;
	__builtin_memcpy(to, memory->bytes + within, size);
	return true;
}

/* These are false, and change nothing, unless all of it was copied. */
static inline bool unwinder_read(const struct unwinder *unwinder, uint64_t address, void *to,
				 size_t size)
{
	return stack_memory_read(&unwinder->stack, address, to, size) ||
	       stack_memory_read(&unwinder->task_stack, address, to, size);
}

static inline bool unwinder_read_word(const struct unwinder *unwinder, uint64_t address,
				      uint64_t *word)
{
	uint32_t half;

	if (unwinder->word_size == sizeof(*word))
		return unwinder_read(unwinder, address, word, sizeof(*word));
	if (!unwinder_read(unwinder, address, &half, sizeof(half)))
		return false;
	*word = half;
	return true;
}

/* Every step leaves ip, sp and fp as they were, unless it finds a caller's. */
enum unwind_result unwind_by_frame_pointer(struct unwinder *unwinder);

/*
 * For a JVM's code, which always saves the frame pointer beside its return address: whether such a
 * pair lies below the frame that the frame pointer leads to.
 */
bool unwinder_would_skip_frames(const struct unwinder *unwinder);
