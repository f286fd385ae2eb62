/* The registers of one frame of a sample, and the copied memory in which to find the next. */
#pragma once

#include <xprof/stream/message.h>

struct stack_memory {
	const uint8_t *bytes;
	uint64_t address, size;
};

struct unwinder {
	uint64_t ip, sp, fp;
	bool is_exact; /* ip is where it was interrupted, not an address to return to */
	bool in_kernel;
	uint32_t word_size;
	const struct arch *arch; /* of the code that it is in */
	const struct stack_copy *copy;
	struct stack_memory stack;
	struct stack_memory task_stack;	   /* in a kernel that has switched stacks */
	uint64_t registers[MAX_REGISTERS]; /* the others, by DWARF's numbers */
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

/* By a DWARF number below MAX_REGISTERS. It is as const as the unwinder. */
#define UNWINDER_REGISTER(unwinder, number)                               \
	(*((number) == (unwinder)->arch->registers.sp	? &(unwinder)->sp \
	   : (number) == (unwinder)->arch->registers.fp ? &(unwinder)->fp \
	   : (number) == (unwinder)->arch->registers.ip ? &(unwinder)->ip \
							: &(unwinder)->registers[number]))

/* These are false, and change nothing, unless all of it was copied. */
bool unwinder_read(const struct unwinder *unwinder, uint64_t address, void *to, size_t size);
bool unwinder_read_word(const struct unwinder *unwinder, uint64_t address, uint64_t *word);

enum unwind_result unwind_by_frame_pointer(struct unwinder *unwinder);
