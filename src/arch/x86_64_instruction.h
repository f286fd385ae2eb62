/* Takes apart the x86-64 instructions that a kernel is compiled to: none has a VEX prefix. */
#pragma once

#include <xprof/base/cursor.h>

#define TWO_BYTE 0x100 /* added to an opcode that follows 0x0f */
#define NO_BASE (-1)

/* Registers have the numbers of the encoding: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8... */
struct x86_instruction {
	uint16_t opcode;
	uint8_t rex;
	uint8_t operand_bytes; /* unless the opcode is one for bytes */
	uint8_t modrm;
	uint8_t reg, rm; /* the latter unless it has_memory */
	bool has_memory;
	bool is_global; /* that memory is at a fixed address, or in a segment: it is not the stack
			 */
	int8_t base;	/* if its address is this register plus the displacement, and no more */
	int32_t displacement;
	int64_t immediate;
};

/* False if it is cut off, or of a kind that is not known. */
bool x86_decode(struct cursor *code, struct x86_instruction *instruction);
