/* Only for files that are x86 by nature, such as ORC and Xen's vCPU context. */
#pragma once

#include <xprof/arch/paging.h>

/* DWARF's numbers. */
enum {
	X86_64_BP = 6,
	X86_64_SP = 7,
	X86_64_IP = 16,
};

/* Of a page table entry or cr3, without flags, PCID or protection key. */
static inline uint64_t x86_64_entry_frame(uint64_t entry)
{
	return (entry & ((UINT64_C(1) << 52) - 1)) >> XEN_PAGE_BITS;
}
