/* Reads what is needed from an arm64 kernel's code: hypercalls, frames and variables. */
#include <xprof/arch/aarch64_guest.h>

#define INSTRUCTION_BYTES UINT64_C(4)
#define XEN_HYPERCALL 0xd401d422 /* hvc #0xea1 */
#define HYPERCALL_NUMBER 16	 /* the register */
#define MAX_FOLLOWED 1024
#define MAX_BRANCHES 64

static bool matches(uint32_t instruction, uint32_t mask, uint32_t value)
{
	return (instruction & mask) == value;
}

static uint32_t field(uint32_t instruction, unsigned int first, unsigned int bits)
{
	return instruction >> first & ((1U << bits) - 1);
}

static uint64_t with_sign(uint64_t value, unsigned int bits)
{
	const uint64_t sign = UINT64_C(1) << (bits - 1);

	return (value ^ sign) - sign;
}

static uint32_t instruction_at(struct cursor code, size_t offset)
{
	cursor_take(&code, offset);
	return cursor_u32(&code);
}

void aarch64_find_site(struct cursor function, size_t offset, bool is_return,
		       struct code_site *site)
{
	*site = (struct code_site){ .kind = SITE_OTHER };
	if (is_return)
		return;
	if (instruction_at(function, offset) == XEN_HYPERCALL) {
		site->kind = SITE_AT_HYPERCALL;
	} else if (instruction_at(function, offset - INSTRUCTION_BYTES) == XEN_HYPERCALL) {
		site->kind = SITE_AFTER_HYPERCALL;
		offset -= INSTRUCTION_BYTES;
	}

	/* A stub begins with mov x16, #number. Further in, a branch could lead past that. */
	const uint32_t first = instruction_at(function, 0);
	const bool has_landing_pad = matches(first, 0xffffff3f, 0xd503241f);
	const uint32_t move = instruction_at(function, offset - INSTRUCTION_BYTES);

	if (site->kind != SITE_OTHER && offset == (has_landing_pad ? 2 : 1) * INSTRUCTION_BYTES &&
	    matches(move, 0x7fe0001f, 0x52800000 | HYPERCALL_NUMBER))
		site->state.registers[HYPERCALL_NUMBER] =
			(struct code_value){ VALUE_CONSTANT, (int32_t)field(move, 5, 16) };
}

/* Gives the number of 64-bit words that it loads, and where the first is from its base. */
static size_t decode_load(uint32_t instruction, uint64_t *offset)
{
	if (matches(instruction, 0xffc00000, 0xf9400000)) { /* ldr */
		*offset = field(instruction, 10, 12) * sizeof(uint64_t);
		return 1;
	}
	if (matches(instruction, 0xffe00c00, 0xf8400000) || /* ldur */
	    matches(instruction, 0xffe00c00, 0xf8400c00)) { /* ldr that first moves its base */
		*offset = with_sign(field(instruction, 12, 9), 9);
		return 1;
	}
	*offset = with_sign(field(instruction, 15, 7), 7) * sizeof(uint64_t);
	return matches(instruction, 0xff400000, 0xa9400000) ? 2 : 0; /* ldp */
}

size_t aarch64_data_references(struct cursor code, uint64_t address, uint64_t *found, size_t most)
{
	uint64_t known[32] = { 0 };
	size_t count = 0;

	for (; code.left >= INSTRUCTION_BYTES && count < most; address += INSTRUCTION_BYTES) {
		const uint32_t instruction = cursor_u32(&code);
		const uint64_t base = known[field(instruction, 5, 5)];
		uint64_t *result = &known[field(instruction, 0, 5)], offset;
		const size_t words = decode_load(instruction, &offset);

		if (matches(instruction, 0x9f000000, 0x90000000)) { /* adrp */
			const uint32_t pages =
				field(instruction, 5, 19) << 2 | field(instruction, 29, 2);

			*result = ((address >> 12) + with_sign(pages, 21)) << 12;
		} else if (matches(instruction, 0xffc00000, 0x91000000)) { /* add */
			*result = base ? base + field(instruction, 10, 12) : 0;
			if (base)
				found[count++] = *result;
		} else if (words) {
			*result = 0;
		}
		for (size_t word = 0; base && word < words && count < most; word++)
			found[count++] = base + offset + word * sizeof(uint64_t);
	}
	return count;
}

/* What an instruction says of the frame as it was before it, and where the code goes on. */
enum effect {
	EFFECT_ON,
	EFFECT_BRANCH,
	EFFECT_JUMP,
	EFFECT_DEAD_END,
	EFFECT_CHANGES_LINK,
	EFFECT_CHANGES_FP,
	EFFECT_NEEDS_LINK,
	EFFECT_NEEDS_RECORD,
};

static enum effect effect_of_branch(uint32_t instruction, uint64_t *distance)
{
	if (matches(instruction, 0xfc000000, 0x14000000)) { /* b */
		*distance = with_sign(field(instruction, 0, 26), 26) * INSTRUCTION_BYTES;
		return EFFECT_JUMP;
	}
	if (matches(instruction, 0xff000000, 0x54000000) || /* b.cond */
	    matches(instruction, 0x7e000000, 0x34000000)) { /* cbz, cbnz */
		*distance = with_sign(field(instruction, 5, 19), 19) * INSTRUCTION_BYTES;
		return EFFECT_BRANCH;
	}
	if (matches(instruction, 0x7e000000, 0x36000000)) { /* tbz, tbnz */
		*distance = with_sign(field(instruction, 5, 14), 14) * INSTRUCTION_BYTES;
		return EFFECT_BRANCH;
	}
	if (matches(instruction, 0xfc000000, 0x94000000) || /* bl */
	    matches(instruction, 0xfefff000, 0xd63f0000))   /* blr, with or without a key */
		return EFFECT_NEEDS_RECORD;
	if (instruction == 0xd65f03c0 || matches(instruction, 0xfffffbff, 0xd65f0bff)) /* ret */
		return EFFECT_NEEDS_LINK;
	if (matches(instruction, 0xfe000000, 0xd6000000) || /* br, eret */
	    matches(instruction, 0xffe0001f, 0xd4200000))   /* brk */
		return EFFECT_DEAD_END;
	return matches(instruction, 0xfff8001f, 0xd5380000 | AARCH64_LR)
		       ? EFFECT_CHANGES_LINK /* mrs */
		       : EFFECT_ON;
}

static enum effect effect_of(uint32_t instruction, uint64_t *distance)
{
	const bool is_pair = matches(instruction, 0x3e000000, 0x28000000);
	const bool is_store = matches(instruction, 0x0a000000, 0x08000000) &&
			      !field(instruction, 22, is_pair ? 1 : 2);
	const uint32_t first = field(instruction, 0, 5);
	const uint32_t second = is_pair ? field(instruction, 10, 5) : first;

	if (matches(instruction, 0x1c000000, 0x14000000))
		return effect_of_branch(instruction, distance);
	if (instruction >> 16 == 0) /* udf */
		return EFFECT_DEAD_END;
	/* ldp x29, x30, [sp...] */
	if (matches(instruction, 0xfe407fff, 0xa8407bfd))
		return EFFECT_NEEDS_RECORD;
	/* add x29, sp, #offset; or the mov x9, x30 before a call of ftrace */
	if (matches(instruction, 0xffc003ff, 0x910003fd) || instruction == 0xaa1e03e9)
		return EFFECT_NEEDS_LINK;
	/* Those with bit 26 have vector registers there. */
	if (is_store || field(instruction, 26, 1))
		return EFFECT_ON;
	if (first == AARCH64_FP || second == AARCH64_FP)
		return EFFECT_CHANGES_FP;
	return first == AARCH64_LR || second == AARCH64_LR ? EFFECT_CHANGES_LINK : EFFECT_ON;
}

struct paths {
	uint64_t starts[MAX_BRANCHES];
	size_t count;
};

static void add_path(struct paths *paths, uint64_t start)
{
	for (size_t i = 0; i < paths->count; i++)
		if (paths->starts[i] == start)
			return;
	if (paths->count < MAX_BRANCHES)
		paths->starts[paths->count++] = start;
}

/*
 * Every path from an instruction has the same frame, so one that leads on to something telling is
 * enough. Compilers make calls only with a record, and return or make one only without.
 */
enum caller_place aarch64_caller_place(read_instruction_fn *read, void *context, uint64_t address)
{
	struct paths paths = { { address }, 1 };
	bool link_has_changed = false;
	size_t followed = 0;

	for (size_t path = 0; path < paths.count; path++) {
		enum effect effect = EFFECT_ON;
		uint32_t instruction;

		for (uint64_t at = paths.starts[path], distance = 0;
		     effect != EFFECT_JUMP && effect != EFFECT_DEAD_END &&
		     followed++ < MAX_FOLLOWED && read(context, at, &instruction);
		     at += INSTRUCTION_BYTES) {
			effect = effect_of(instruction, &distance);
			if (effect == EFFECT_NEEDS_RECORD)
				return CALLER_IN_RECORD;
			if (effect == EFFECT_NEEDS_LINK && !link_has_changed)
				return CALLER_IN_LINK;
			if (effect == EFFECT_NEEDS_LINK || effect == EFFECT_CHANGES_FP)
				return CALLER_UNKNOWN;
			if (effect == EFFECT_BRANCH || effect == EFFECT_JUMP)
				add_path(&paths, at + distance);
			link_has_changed |= effect == EFFECT_CHANGES_LINK;
		}
	}
	return CALLER_UNKNOWN;
}
