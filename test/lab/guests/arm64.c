/* The arm64 platform, with pages of GRANULE_BITS. Interrupts stay off, so there are no handlers. */
#ifdef __aarch64__

#include "guest.h"

#include <xen/hvm/hvm_op.h>
#include <xen/hvm/params.h>

#define GRANULE (1UL << GRANULE_BITS)
#define INDEX_BITS (GRANULE_BITS - 3)
#define ADDRESS_BITS 48
#define MAPPED_START 0x40000000UL
#define MAPPED_BYTES (2UL << 20)

#define ENTRY_TABLE 3UL
#define ENTRY_PAGE 0x703UL /* accessed, inner shareable, and with MAIR's first attribute */
#define MAIR_WRITE_BACK 0xffUL
#define TCR_GRANULE ((GRANULE_BITS == 12 ? 0UL : GRANULE_BITS == 16 ? 1UL : 2UL) << 14)
/* Cached walks, 40 physical bits, and no upper half. */
#define TCR (TCR_GRANULE | (64 - ADDRESS_BITS) | 0x3500 | 2UL << 32 | 2UL << 30 | 1UL << 23)
#define SCTLR_MMU_AND_CACHES 0x1005UL

enum {
	FDT_BEGIN_NODE = 1,
	FDT_PROPERTY = 3,
	FDT_END = 9
};

static uint64_t tables[6][GRANULE / sizeof(uint64_t)] __attribute__((aligned(GRANULE)));
static unsigned int tables_used = 1;

long hypercall(unsigned long number, unsigned long a, unsigned long b, unsigned long c)
{
	register unsigned long x16 __asm__("x16") = number;
	register unsigned long x0 __asm__("x0") = a;
	register unsigned long x1 __asm__("x1") = b;
	register unsigned long x2 __asm__("x2") = c;

	__asm__ volatile("hvc #0xea1" : "+r"(x16), "+r"(x0), "+r"(x1), "+r"(x2) : : "memory");
	return (long)x0;
}

static uint64_t parameter(uint32_t index)
{
	struct xen_hvm_param request = { .domid = DOMID_SELF, .index = index };

	hypercall(__HYPERVISOR_hvm_op, HVMOP_get_param, (uintptr_t)&request, 0);
	return request.value;
}

static void map_to_itself(uint64_t address)
{
	unsigned int shift =
		GRANULE_BITS + (ADDRESS_BITS - GRANULE_BITS - 1) / INDEX_BITS * INDEX_BITS;
	uint64_t *table = tables[0];

	for (; shift > GRANULE_BITS; shift -= INDEX_BITS) {
		uint64_t *entry = &table[(address >> shift) % (1UL << INDEX_BITS)];

		if (!*entry)
			*entry = (uintptr_t)tables[tables_used++] | ENTRY_TABLE;
		table = (uint64_t *)(*entry & -GRANULE);
	}
	table[(address >> shift) % (1UL << INDEX_BITS)] = (address & -GRANULE) | ENTRY_PAGE;
	__asm__ volatile("dsb ish; isb" : : : "memory");
}

static void start_mmu(void)
{
	uint64_t control;

	for (uint64_t offset = 0; offset < MAPPED_BYTES; offset += GRANULE)
		map_to_itself(MAPPED_START + offset);
	__asm__ volatile("msr mair_el1, %1; msr tcr_el1, %2; msr ttbr0_el1, %3; isb\n"
			 "mrs %0, sctlr_el1; orr %0, %0, %4; msr sctlr_el1, %0; isb"
			 : "=&r"(control)
			 : "r"(MAIR_WRITE_BACK), "r"(TCR), "r"(tables), "r"(SCTLR_MMU_AND_CACHES)
			 : "memory");
}

static void copy_command_line(const uint32_t *tree, char *to, unsigned int size)
{
	const char *names = (const char *)tree + __builtin_bswap32(tree[3]);
	const uint32_t *at = tree + __builtin_bswap32(tree[2]) / sizeof(*tree);

	for (uint32_t token; (token = __builtin_bswap32(*at++)) != FDT_END;) {
		/* A node's name is padded with zeroes to a whole word. */
		while (token == FDT_BEGIN_NODE && *at++ >> 24) {
		}
		if (token != FDT_PROPERTY)
			continue;

		const uint32_t length = __builtin_bswap32(at[0]);

		if (equal(names + __builtin_bswap32(at[1]), "bootargs"))
			for (unsigned int i = 0; i < length && i < size - 1; i++)
				to[i] = ((const char *)(at + 2))[i];
		at += 2 + (length + 3) / sizeof(*at);
	}
}

const char *platform_init(const void *boot_info)
{
	static char command_line[32];

	copy_command_line(boot_info, command_line, sizeof(command_line));
	start_mmu();

	const uint64_t console = parameter(HVM_PARAM_CONSOLE_PFN) << PAGE_SHIFT;

	map_to_itself(console);
	console_init((void *)console, (uint32_t)parameter(HVM_PARAM_CONSOLE_EVTCHN));
	return command_line;
}

bool start_second_vcpu(void)
{
	return false;
}

#endif
