/* arm64, and the 32-bit programs that it runs. Only the last part needs such a machine to build. */
#include <xprof/arch/arch.h>

#include <elf.h>

#include <xprof/arch/aarch64_guest.h>

#if __has_include(<capstone/capstone.h>)
#include <capstone/capstone.h>
#define CAPSTONE .capstone_arch = CS_ARCH_ARM64, .capstone_mode = CS_MODE_ARM
#else
#define CAPSTONE .capstone_arch = 0
#endif

#define INSTRUCTION_BYTES 4

/* An instruction is of a form if it has these bits where the mask has ones. */
struct form {
	uint32_t mask, bits;
};

static const struct form hint = { 0xfffff01f, 0xd503201f }; /* nop, bti, paciasp and the like */
static const struct form adrp_x16 = { 0x9f00001f, 0x90000010 };
static const struct form ldr_x17_from_x16 = { 0xffc003ff, 0xf9400211 };
static const struct form add_to_x16 = { 0xffc003ff, 0x91000210 };
static const struct form br_x17 = { 0xffffffff, 0xd61f0220 };
static const struct form branch = { 0xfc000000, 0x14000000 };
static const struct form fp_from_sp = { 0xffc003ff, 0x910003fd };
static const struct form fp_from_zero = { 0xffffffff, 0xd280001d };

static bool is_of(uint32_t instruction, struct form form)
{
	return (instruction & form.mask) == form.bits;
}

static uint64_t sign_extend(uint64_t value, unsigned int bits)
{
	const uint64_t sign = UINT64_C(1) << (bits - 1);

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/* Takes the next instruction, or the one after it if that is a hint. */
static uint32_t next_but_hint(struct cursor *code)
{
	const uint32_t instruction = cursor_u32(code);

	return is_of(instruction, hint) ? cursor_u32(code) : instruction;
}

/* [bti c;] adrp x16, PAGE; ldr x17, [x16, OFFSET]; add x16, x16, OFFSET; [autia1716;] br x17 */
static uint64_t decode_stub(struct cursor *code, uint64_t address, uint64_t got)
{
	const size_t before = code->left;
	struct cursor ahead = *code;

	(void)got;
	/* A nop pads the stub before. */
	if (cursor_u32(&ahead) == hint.bits)
		return 0;

	const uint32_t page = next_but_hint(code);
	const uint64_t here = address + (before - code->left) - INSTRUCTION_BYTES;
	const uint32_t load = cursor_u32(code);

	if (!is_of(page, adrp_x16) || !is_of(load, ldr_x17_from_x16) ||
	    !is_of(cursor_u32(code), add_to_x16) || !is_of(next_but_hint(code), br_x17))
		return 0;
	return (here & ~UINT64_C(0xfff)) +
	       (sign_extend((page >> 5) << 2 | (page >> 29 & 3), 21) << 12) +
	       (load >> 10 & 0xfff) * sizeof(uint64_t);
}

static uint64_t jump_target(struct cursor code, uint64_t address)
{
	const uint64_t last = address + code.left - INSTRUCTION_BYTES;
	const uint32_t instruction = next_but_hint(&code);

	return is_of(instruction, branch) && !code.left
		       ? last + sign_extend(instruction, 26) * INSTRUCTION_BYTES
		       : 0;
}

/* A stack's root begins by clearing it. */
static bool sets_frame_pointer(struct cursor code)
{
	while (code.left >= INSTRUCTION_BYTES) {
		const uint32_t instruction = cursor_u32(&code);

		if (is_of(instruction, fp_from_sp) || is_of(instruction, fp_from_zero))
			return true;
	}
	return false;
}

/* The target is the last operand. */
static bool branch_target(const char *mnemonic, const char *operands, uint64_t *target)
{
	static const char *const branches[] = { "b", "bl", "cbz", "cbnz", "tbz", "tbnz" };
	const char *last = strrchr(operands, '#');
	const size_t length = strcspn(mnemonic, ".");

	*target = last ? strtoull(last + 1, NULL, 0) : 0;
	for (size_t i = 0; last && i < ARRAY_LEN(branches); i++)
		if (strncmp(mnemonic, branches[i], length) == 0 && !branches[i][length])
			return true;
	return false;
}

/*
 * A signature takes the bits that addresses leave unused, and no sample says how many those are.
 * Linux has one of a few sizes. It puts a program's stacks and libraries at the very top of it, and
 * the program and its heap, where coroutines have their stacks, two thirds of the way up.
 */
static uint64_t signature_bits(uint64_t sp, uint64_t ip)
{
	static const uint8_t smaller_sizes[] = { 36, 39, 42, 47 };
	const uint64_t highest = is_upper_half(sp) ? ~(sp & ip) : MAX(sp, ip);

	for (size_t i = 0; i < ARRAY_LEN(smaller_sizes); i++) {
		const uint64_t top = highest >> (smaller_sizes[i] - 4);

		if (top <= 0xf && (is_upper_half(sp) || top >= 0xa))
			return UINT64_MAX << smaller_sizes[i];
	}
	return UINT64_MAX << (highest >> 48 ? 52 : 48);
}

/* Their functions are named, but not unwound by their tables, which are not DWARF's. */
static const struct arch arch_arm = {
	.name = "32-bit Arm",
	.uname_pattern = "armv8l",
	.elf_machine = EM_ARM,
	.word_size = 4,
	.page_bits = 12,
	.code.mode_bit = 1,
};

const struct arch arch_aarch64 = {
	.name = "arm64",
	.uname_pattern = "aarch64",
	.elf_machine = EM_AARCH64,
	.word_size = 8,
	.page_bits = 12,
	.compat = &arch_arm,
	.registers = {
		.count = AARCH64_PC + 1,
		.ip = AARCH64_PC,
		.sp = AARCH64_SP,
		.fp = AARCH64_FP,
		.return_address = AARCH64_LR,
		.perf_sampled = (UINT64_C(2) << AARCH64_PC) - 1,
		.perf_needed = UINT64_C(0xf) << AARCH64_FP,
		.perf_link = UINT64_C(1) << AARCH64_LR,
		.from_perf = { 1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17,
			       18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33 },
	},
	/* The signal's frame is Linux's struct rt_sigframe. */
	.frames = { .saved_fp = 0, .saved_ip = 8, .caller_sp = 16, .signal_registers = 312,
		    .signal_record = 4688, .signature_bits = signature_bits },
	.addresses = {
		.linux_head_bytes = 64 << 10,
		.linux_head_since = "5.11",
		/* Both lie among the kernel's other mappings, as it was configured. */
		.linux_kernel = { 0xffff000000000000, 0xfffffffffffff000 },
		.linux_modules = { 0xffff000000000000, 0xfffffffffffff000 },
	},
	.paging = { aarch64_translate, aarch64_reveal_kernel, aarch64_set_root, aarch64_find_linux },
	/* The result takes the first argument's place. There is no page of stubs. */
	.hypercalls = { .number = 16, .arguments = { 0, 1, 2 }, .clobbered = 1 << 0, .stub_bytes = 128,
			.max_bytes = INSTRUCTION_BYTES, .find_site = aarch64_find_site },
	.code = {
		.decode_stub = decode_stub,
		.stub_alignment = INSTRUCTION_BYTES,
		.stub_max_bytes = 24,
		.modules_have_stubs = true,
		.instruction_bytes = INSTRUCTION_BYTES,
		.jump_target = jump_target,
		.sets_frame_pointer = sets_frame_pointer,
		.irelative = R_AARCH64_IRELATIVE,
		.absolute_32 = R_AARCH64_ABS32,
		.absolute_64 = R_AARCH64_ABS64,
		CAPSTONE,
		.branch_target = branch_target,
	},
};

#ifdef __aarch64__
const struct arch *const host_arch = &arch_aarch64;
#endif
