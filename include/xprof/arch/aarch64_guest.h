/* What reading an arm64 guest takes: its translation registers, and some of its machine code. */
#pragma once

#include <xprof/arch/aarch64.h>
#include <xprof/arch/code_site.h>

/* PSTATE's mode. */
#define AARCH64_MODE_MASK 0x1f
#define AARCH64_MODE_PROGRAM 0x00
#define AARCH64_MODE_KERNEL 0x05     /* on its own stack pointer */
#define AARCH64_MODE_PROGRAM_32 0x10 /* this bit is set in every 32-bit mode */

struct aarch64_mmu {
	uint64_t sctlr, tcr, ttbr0, ttbr1;
};

/* It has no levels unless the kernel is 64-bit and little-endian, with its MMU and caches on. */
struct paging aarch64_paging(const struct aarch64_mmu *mmu);

/* A 32-bit program has its stack pointer and its link register among the general ones. */
static inline void aarch64_place_32_bit_pointers(uint64_t *registers)
{
	registers[AARCH64_SP] = (uint32_t)registers[13];
	registers[AARCH64_LR] = (uint32_t)registers[14];
}

/* Where a function that keeps frame records has its caller, at one of its instructions. */
enum caller_place {
	CALLER_UNKNOWN,
	CALLER_IN_LINK,
	CALLER_IN_RECORD,
};

typedef bool read_instruction_fn(void *context, uint64_t address, uint32_t *instruction);

enum caller_place aarch64_caller_place(read_instruction_fn *read, void *context, uint64_t address);

/* The addresses that the code at address forms or loads from; gives how many, up to most. */
size_t aarch64_data_references(struct cursor code, uint64_t address, uint64_t *found, size_t most);

/* For the architecture's table. */
bool aarch64_translate(map_frame_fn *map, void *context, const struct paging *paging,
		       uint64_t address, uint64_t *frame, uint64_t *hole);
void aarch64_reveal_kernel(map_frame_fn *map, void *context, struct paging *paging);
void aarch64_set_root(struct paging *paging, bool is_upper, uint64_t table);
uint64_t aarch64_find_linux(map_frame_fn *map, void *context, const struct paging *paging);
void aarch64_find_site(struct cursor function, size_t offset, bool is_return,
		       struct code_site *site);
