/* The registers of one frame of a sample, and the copied memory in which to find the next. */
#pragma once

#include <xprof/stream/message.h>

/* A frame pointer further up than this is some other value that the register happens to hold. */
#define MAX_FRAME_BYTES (1U << 20)

struct stack_memory {
	const uint8_t *bytes;
	uint64_t address, size;
};

struct unwinder {
	uint64_t ip, sp, fp;
	uint64_t first_fp; /* the program's, in its innermost frame */
	bool is_exact;	   /* ip is where it was interrupted, not an address to return to */
	/* Where calls push nothing, a frame pointer tells only that sp is no lower. */
	bool sp_is_vague;
	bool in_kernel;
	uint32_t word_size;
	uint64_t signature;	 /* the bits of a return address that may be one */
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

/* A return address as a register or the stack has it, without its signature. */
static inline uint64_t unwinder_strip(const struct unwinder *unwinder, uint64_t address)
{
	return address && is_upper_half(unwinder->sp) ? address | unwinder->signature
						      : address & ~unwinder->signature;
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

static inline bool unwinder_may_have_record(const struct unwinder *unwinder)
{
	return !(unwinder->fp & (unwinder->word_size - 1)) &&
	       unwinder->fp - unwinder->sp <= MAX_FRAME_BYTES;
}

/* Every step leaves ip, sp and fp as they were, unless it finds a caller's. */
enum unwind_result unwind_by_frame_pointer(struct unwinder *unwinder);

/* How far a function reaches on either side of a frame's address. All zeroes if not known. */
struct extent {
	uint32_t before, after;
};

/* Whether the function is known, and a return address leads out of it. */
static inline bool extent_is_left(struct extent function, uint64_t address, uint64_t link)
{
	return function.after &&
	       link - 1 - (address - function.before) >= (uint64_t)function.before + function.after;
}

/*
 * For a function without a table that was interrupted: whether it has no record at the moment, so
 * that only the link register has its caller. Once it has made a call, that leads into itself.
 */
bool unwinder_has_only_link(const struct unwinder *unwinder, struct extent function);

/* Fails unless the function was interrupted, and the link register leads out of it. */
enum unwind_result unwind_by_link(struct unwinder *unwinder, struct extent function);

/* From the trampoline that a signal's handler returns to, where no table describes that. */
enum unwind_result unwind_by_signal_context(struct unwinder *unwinder);

/*
 * For a JVM's code, which always saves the frame pointer beside its return address: whether such a
 * pair lies below the frame that the frame pointer leads to.
 */
bool unwinder_would_skip_frames(const struct unwinder *unwinder);
