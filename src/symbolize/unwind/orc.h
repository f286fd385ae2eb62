/* The rules of ORC, by which Linux on x86-64 describes its frames, interrupts among them. */
#pragma once

#include "unwinder.h"

enum orc_type {
	ORC_UNKNOWN,
	ORC_END,
	ORC_CALL,
	ORC_REGISTERS,	   /* all of them were saved */
	ORC_IRET_FRAME,	   /* only what the CPU pushes was */
	ORC_FRAME_POINTER, /* there is no entry */
	ORC_ENTRY, /* no table can say this: registers were saved from sp up to the CPU's frame */
};

/* What an offset counts from, by the numbers that tables had before Linux 7.1. */
enum orc_base {
	ORC_BASE_UNDEFINED,
	ORC_BASE_CALLER_SP,
	ORC_BASE_DX,
	ORC_BASE_DI,
	ORC_BASE_BP,
	ORC_BASE_SP,
	ORC_BASE_R10,
	ORC_BASE_R13,
	ORC_BASE_AT_BP,
	ORC_BASE_AT_SP,
	ORC_BASE_AX,
	ORC_BASE_GIVEN = 16, /* no table can say this */
};

struct orc_rule {
	enum orc_type type;
	int16_t sp_offset, bp_offset;
	uint8_t sp_base, bp_base;
	uint64_t given_sp; /* the caller's, for ORC_BASE_GIVEN */
};

/* The frame that the CPU pushed, if no more than the other registers lie from there up to it; or 0.
 */
uint64_t orc_find_cpu_frame(const struct unwinder *unwinder, uint64_t from);

/*
 * Moves to the caller or to what was interrupted, which may be a program. Where the rule says that
 * there is no caller, the CPU's own frame is looked for: ORC does not describe the first
 * instructions of an entry point.
 */
enum unwind_result unwind_by_orc(struct unwinder *unwinder, struct orc_rule rule);
