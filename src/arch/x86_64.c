/* x86-64, and the i386 programs that it runs. Only the last part needs such a machine to build. */
#include <xprof/arch/arch.h>

#include <elf.h>

#include <xprof/arch/x86_64.h>

#include "x86_64_sites.h"

#if __has_include(<capstone/capstone.h>)
#include <capstone/capstone.h>
#define CAPSTONE(mode) \
	.capstone_arch = CS_ARCH_X86, .capstone_mode = (mode), .capstone_syntax = CS_OPT_SYNTAX_ATT
#else
#define CAPSTONE(mode) .capstone_arch = 0
#endif

/* The numbers of Linux's asm/perf_regs.h, which another machine's headers lack. */
enum {
	PERF_AX,
	PERF_BX,
	PERF_CX,
	PERF_DX,
	PERF_SI,
	PERF_DI,
	PERF_BP,
	PERF_SP,
	PERF_IP,
	PERF_R8 = 16,
};

#define PERF_AX_TO_IP ((UINT64_C(2) << PERF_IP) - 1)
#define PERF_R8_TO_R15 (UINT64_C(0xff) << PERF_R8)
#define PERF_NEEDED (1U << PERF_IP | 1U << PERF_SP | 1U << PERF_BP)

#define ENTRY_PRESENT 1
#define ENTRY_UNCACHED 0x10
#define ENTRY_LARGE 0x80
#define LARGEST_PAGE_BITS 30
#define INDEX_BITS 9
#define TABLE_ENTRIES (1U << INDEX_BITS)

/* Read once: the guest may be changing it. */
static uint64_t read_entry(map_frame_fn *map, void *context, uint64_t table, uint64_t index)
{
	const volatile uint64_t *entries = map(context, table);

	return entries ? entries[index % TABLE_ENTRIES] : 0;
}

static bool translate(map_frame_fn *map, void *context, const struct paging *paging,
		      uint64_t address, uint64_t *frame, uint64_t *hole)
{
	unsigned int shift = XEN_PAGE_BITS + INDEX_BITS * paging->levels;
	uint64_t table = paging->root, entry;

	*hole = XEN_PAGE_BYTES;
	if (!paging->levels || (address >> (shift - 1) && ~address >> (shift - 1)))
		return false; /* not canonical */
	do {
		shift -= INDEX_BITS;
		entry = read_entry(map, context, table, address >> shift);
		table = x86_64_entry_frame(entry);
	} while ((entry & ENTRY_PRESENT) && shift > XEN_PAGE_BITS &&
		 (!(entry & ENTRY_LARGE) || shift > LARGEST_PAGE_BITS));

	const uint64_t within = (UINT64_C(1) << (shift - XEN_PAGE_BITS)) - 1;

	*hole = UINT64_C(1) << shift;
	*frame = (table & ~within) | (address >> XEN_PAGE_BITS & within);
	/* Uncached memory is a device's, where even a read can have effects. */
	return (entry & (ENTRY_PRESENT | ENTRY_UNCACHED)) == ENTRY_PRESENT;
}

/* The two roots are adjacent, the program's in the odd frame, and share the lower half's tables. */
static void reveal_kernel(map_frame_fn *map, void *context, struct paging *paging)
{
	if (!(paging->root & 1))
		return;
	for (uint64_t index = 0; index < TABLE_ENTRIES / 2; index++) {
		uint64_t entry = read_entry(map, context, paging->root, index);

		if (!(entry & ENTRY_PRESENT))
			continue;

		uint64_t twin = read_entry(map, context, paging->root - 1, index);

		if ((twin & ENTRY_PRESENT) && x86_64_entry_frame(twin) == x86_64_entry_frame(entry))
			paging->root--;
		return;
	}
}

static void set_root(struct paging *paging, bool is_upper, uint64_t table)
{
	(void)is_upper;
	paging->root = table >> XEN_PAGE_BITS;
}

static bool skip(struct cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);

	return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_take(code, size);
}

static void skip_endbr(struct cursor *code)
{
	if (!skip(code, "\xf3\x0f\x1e\xfa"))
		skip(code, "\xf3\x0f\x1e\xfb");
}

/* mold loads the stub's number before it jumps. */
static void skip_to_jump(struct cursor *code, const char *load_number)
{
	skip_endbr(code);
	if (skip(code, load_number))
		cursor_u32(code);
	skip(code, "\xf2"); /* bnd */
}

/* jmp *disp32(%rip) */
static uint64_t decode_stub_64(struct cursor *code, uint64_t address, uint64_t got)
{
	const size_t before = code->left;

	(void)got;
	skip_to_jump(code, "\x41\xbb");
	if (!skip(code, "\xff\x25") || code->left < sizeof(int32_t))
		return 0;
	address += (uint64_t)(int32_t)cursor_u32(code);
	return address + (before - code->left);
}

/* jmp *disp32(%ebx), where %ebx has the GOT; or jmp *abs32 */
static uint64_t decode_stub_32(struct cursor *code, uint64_t address, uint64_t got)
{
	(void)address;
	skip_to_jump(code, "\xb9");

	const bool from_got = skip(code, "\xff\xa3");

	if ((!from_got && !skip(code, "\xff\x25")) || code->left < sizeof(uint32_t))
		return 0;
	return (uint32_t)(cursor_u32(code) + (from_got ? got : 0));
}

static uint64_t jump_target(struct cursor code, uint64_t address)
{
	const uint64_t end = address + code.left;

	skip_endbr(&code);
	if (code.left == 5 && skip(&code, "\xe9"))
		return end + (uint64_t)(int32_t)cursor_u32(&code);
	return code.left == 2 && skip(&code, "\xeb") ? end + (uint64_t)(int8_t)cursor_u8(&code) : 0;
}

/* Both forms of a move from the stack pointer, and the xor by which a stack's root begins. */
static bool sets_frame_pointer(struct cursor code)
{
	static const char *const setters[] = { "\x89\xe5", "\x8b\xec", "\x31\xed" };

	for (size_t i = 0; i < ARRAY_LEN(setters); i++)
		if (memmem(code.at, code.left, setters[i], strlen(setters[i])))
			return true;
	return false;
}

static bool branch_target(const char *mnemonic, const char *operands, uint64_t *target)
{
	*target = strtoull(operands, NULL, 16);
	return (mnemonic[0] == 'j' || strstr(mnemonic, "call")) && strncmp(operands, "0x", 2) == 0;
}

static const struct arch arch_i386 = {
	.name = "i386",
	.uname_pattern = "i*86",
	.elf_machine = EM_386,
	.word_size = 4,
	.page_bits = 12,
	/* eax, ecx, edx, ebx, esp, ebp, esi, edi, eip */
	.registers = {
		.count = 9,
		.ip = 8,
		.sp = 4,
		.fp = 5,
		.return_address = 8,
		.perf_sampled = PERF_AX_TO_IP,
		.perf_needed = PERF_NEEDED,
		.from_perf = { 1, 4, 2, 3, 7, 8, 6, 5, 9 },
		.in_parent = { 0, 2, 1, 3, 7, 6, 4, 5, 16 },
	},
	.frames = { .saved_fp = 0, .saved_ip = 4, .caller_sp = 8, .pushed_by_call = 4 },
	.code = {
		.decode_stub = decode_stub_32,
		.stub_alignment = 8,
		.stub_max_bytes = 16,
		.jump_target = jump_target,
		.sets_frame_pointer = sets_frame_pointer,
		.irelative = R_386_IRELATIVE,
		CAPSTONE(CS_MODE_32),
		.branch_target = branch_target,
	},
};

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.uname_pattern = "x86_64",
	.elf_machine = EM_X86_64,
	.word_size = 8,
	.page_bits = 12,
	.compat = &arch_i386,
	/* rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip */
	.registers = {
		.count = 17,
		.ip = X86_64_IP,
		.sp = X86_64_SP,
		.fp = X86_64_BP,
		.return_address = X86_64_IP,
		.perf_sampled = PERF_AX_TO_IP | PERF_R8_TO_R15,
		.perf_needed = PERF_NEEDED,
		.from_perf = { 1, 4, 3, 2, 5, 6, 7, 8, 17, [PERF_R8] = 9, 10, 11, 12, 13, 14, 15, 16 },
	},
	.frames = { .saved_fp = 0, .saved_ip = 8, .caller_sp = 16, .pushed_by_call = 8 },
	/* From Linux's Documentation/arch/x86/x86_64/mm.rst. */
	.addresses = {
		.xen = { 0xffff800000000000, 0xffff880000000000 },
		.linux_kernel = { 0xffffffff80000000, 0xffffffffc0000000 },
		.linux_modules = { 0xffffffffa0000000, 0xffffffffff000000 },
		.linux_head_since = "5",
		.linux_entry = { 0xfffffe0000000000, 0xffffffff80000000 },
		.unikernels = { 0xffffffff80000000, 0xffffffff81000000 },
		.linux_page_array = 0xffffea0000000000,
		.linux_direct_map = 0xffff888000000000,
	},
	.paging = { translate, reveal_kernel, set_root, NULL },
	.code = {
		.decode_stub = decode_stub_64,
		.stub_alignment = 8,
		.stub_max_bytes = 16,
		.jump_target = jump_target,
		.sets_frame_pointer = sets_frame_pointer,
		.irelative = R_X86_64_IRELATIVE,
		.absolute_32 = R_X86_64_32,
		.absolute_64 = R_X86_64_64,
		CAPSTONE(CS_MODE_64),
		.branch_target = branch_target,
	},
	/* rax and rdi; and rax, rcx and r11 */
	.hypercalls = { .number = 0, .arguments = { 5, 4, 1 },
			.clobbered = 1 << 0 | 1 << 2 | 1 << 11,
			.stub_bytes = 32, .max_bytes = 3, .find_site = x86_64_find_site },
};

#ifdef __x86_64__

#include <cpuid.h>

#include <xprof/arch/host.h>

#define BRAND_LEAF 0x80000002

const struct arch *const host_arch = &arch_x86_64;

struct cpu_identity host_cpu_identity(void)
{
	static const char *const vendors[] = { [CPU_VENDOR_INTEL] = "GenuineIntel",
					       [CPU_VENDOR_AMD] = "AuthenticAMD",
					       [CPU_VENDOR_HYGON] = "HygonGenuine" };
	struct cpu_identity cpu = { CPU_VENDOR_OTHER, 0, "" };
	uint32_t vendor[3], brand[13] = { 0 }, unused[3];

	__cpuid(0, unused[0], vendor[0], vendor[2], vendor[1]);
	for (enum cpu_vendor known = CPU_VENDOR_INTEL; known < ARRAY_LEN(vendors); known++)
		if (memcmp(vendor, vendors[known], sizeof(vendor)) == 0)
			cpu.vendor = known;
	__cpuid(1, cpu.signature, unused[0], unused[1], unused[2]);
	for (unsigned int i = 0; i < 3; i++)
		__get_cpuid(BRAND_LEAF + i, &brand[4 * i], &brand[4 * i + 1], &brand[4 * i + 2],
			    &brand[4 * i + 3]);
	/* Intel pads it on the left. */
	snprintf(cpu.model, sizeof(cpu.model), "%s",
		 (const char *)brand + strspn((const char *)brand, " "));
	return cpu;
}

#endif
