/* What the collector copies of a vCPU by its guest's plan. It follows the sample's addresses. */
#pragma once

#include <xprof/stream/message.h>

#define SAMPLE_HAS_SNAPSHOT (1 << 4)

#define PROGRAM_STACK_BYTES (32U << 10)

#define REGISTER_BP 6
#define REGISTER_SP 7
#define REGISTER_IP 16

enum snapshot_stack {
	STACK_IN_USE,	  /* in the kernel: from the stack pointer up */
	STACK_OF_TASK,	  /* all of it, if another is in use */
	STACK_OF_PROGRAM, /* from its stack pointer up */
	STACK_COUNT,
};

struct copied_stack {
	uint64_t address;
	uint64_t size;
};

struct guest_snapshot {
	uint64_t registers[DWARF_REGISTERS];
	uint64_t syscall_entry;
	uint32_t word_size;
	uint32_t modules_stamp;
	bool has_modules_stamp, has_task, wants_stack, is_pv;

	uint32_t pid, tid;
	char comm[COMM_BYTES]; /* it may lack a NUL */
	uint64_t saved_sp;     /* as of when it was last switched away from */
	uint64_t mm, mm_id, mm_flushes;

	struct copied_stack stacks[STACK_COUNT];
	uint8_t bytes[]; /* of each stack in turn */
};

static inline const struct guest_snapshot *sample_snapshot(const struct sample_message *sample)
{
	const uint64_t *end = sample->addresses + sample->inner_frames + sample->user_frames;

	return sample->flags & SAMPLE_HAS_SNAPSHOT ? (const struct guest_snapshot *)end : NULL;
}

static inline const uint8_t *snapshot_stack_bytes(const struct guest_snapshot *snapshot,
						  enum snapshot_stack which)
{
	const uint8_t *bytes = snapshot->bytes;

	for (enum snapshot_stack before = 0; before < which; before++)
		bytes += snapshot->stacks[before].size;
	return bytes;
}
