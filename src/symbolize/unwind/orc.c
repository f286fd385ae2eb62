/* Moves an unwinder to the caller by a rule of ORC. All of this is x86-64's. */
#include "orc.h"

#include <xprof/arch/x86_64.h>

#define FLAGS_ALWAYS_SET 2
#define FLAGS_BITS 22
#define USER_CS 0x33
#define USER_CS_32 0x23
#define XEN_CS 0xe030 /* a PV guest's, in either mode, less the privilege level */
/* Before the CPU's frame, Xen pushes two registers, and there may be an error code. */
#define MAX_ENTRY_WORDS 3

/* struct pt_regs: DWARF's numbers of its first fields, then orig_ax, then the CPU's frame. */
static const uint8_t saved_order[] = { 15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5 };

#define SAVED_BYTES (8 * (ARRAY_LEN(saved_order) + 1))

struct iret_frame {
	uint64_t ip, cs, flags, sp, ss;
};

static bool is_segment_pair(uint16_t cs, uint16_t ss)
{
	static const uint16_t pairs[][2] = {
		{ 0x10, 0x18 },	      { 0x10, 0 },	  { USER_CS, 0x2b },
		{ USER_CS_32, 0x2b }, { XEN_CS, 0xe02b }, { XEN_CS | 3, 0xe02b },
		{ 0x10, 0xe02b },     { XEN_CS, 0x1b },	  { XEN_CS | 3, 0x2b },
	};

	for (size_t i = 0; i < ARRAY_LEN(pairs); i++)
		if (cs == pairs[i][0] && ss == pairs[i][1])
			return true;
	return false;
}

static bool has_flags(const struct iret_frame *frame)
{
	return (frame->flags & FLAGS_ALWAYS_SET) && !(frame->flags >> FLAGS_BITS);
}

static bool is_iret_frame(const struct unwinder *unwinder, uint64_t address)
{
	struct iret_frame frame;

	return unwinder_read(unwinder, address, &frame, sizeof(frame)) && frame.ip &&
	       has_flags(&frame) && is_segment_pair((uint16_t)frame.cs, (uint16_t)frame.ss);
}

uint64_t orc_find_cpu_frame(const struct unwinder *unwinder, uint64_t from)
{
	/* The usual place comes first, as saved registers could look like a frame. */
	if (is_iret_frame(unwinder, from + SAVED_BYTES))
		return from + SAVED_BYTES;
	for (uint64_t above = 0; above <= SAVED_BYTES + 8 * MAX_ENTRY_WORDS; above += 8)
		if (is_iret_frame(unwinder, from + above))
			return from + above;
	return 0;
}

static bool follow_iret_frame(struct unwinder *unwinder, uint64_t address)
{
	struct iret_frame frame;

	if (!unwinder_read(unwinder, address, &frame, sizeof(frame)) || !frame.ip ||
	    !has_flags(&frame))
		return false;

	const uint16_t cs = (uint16_t)frame.cs;
	const bool in_program = !is_upper_half(frame.ip);

	if (in_program && cs != USER_CS && cs != USER_CS_32 && cs != (XEN_CS | 3))
		return false;
	unwinder->ip = frame.ip;
	unwinder->sp = frame.sp;
	unwinder->is_exact = true;
	if (in_program)
		unwinder_enter_program(unwinder, cs == USER_CS_32 ? 4 : 8);
	return true;
}

static bool follow_saved_registers(struct unwinder *unwinder, uint64_t address)
{
	uint64_t saved[ARRAY_LEN(saved_order) + 1];

	if (!unwinder_read(unwinder, address, saved, sizeof(saved)))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(saved_order); i++)
		unwinder->registers[saved_order[i]] = saved[i];
	unwinder->fp = unwinder->registers[X86_64_BP];
	return follow_iret_frame(unwinder, address + sizeof(saved));
}

/* The registers whose places lie below from have yet to be saved, or have been restored. */
static bool follow_entry(struct unwinder *unwinder, uint64_t from)
{
	const uint64_t frame = orc_find_cpu_frame(unwinder, from);
	uint64_t place = frame - SAVED_BYTES;

	unwinder->registers[X86_64_BP] = unwinder->fp;
	for (size_t i = 0; frame && i < ARRAY_LEN(saved_order); i++, place += 8)
		if (place >= from)
			unwinder_read_word(unwinder, place, &unwinder->registers[saved_order[i]]);
	unwinder->fp = unwinder->registers[X86_64_BP];
	return frame && follow_iret_frame(unwinder, frame);
}

static bool follow_call(struct unwinder *unwinder, uint64_t caller_sp)
{
	if (caller_sp == unwinder->sp)
		return false;
	unwinder->sp = caller_sp;
	unwinder->is_exact = false;
	return unwinder_read_word(unwinder, caller_sp - 8, &unwinder->ip) &&
	       is_upper_half(unwinder->ip);
}

/* Linux's chain crosses stacks, and its entry code sets the low bit of a pointer to pt_regs. */
static bool follow_frame_pointer(struct unwinder *unwinder)
{
	uint64_t frame = unwinder->fp;

	if (frame % 8 == 1)
		return follow_saved_registers(unwinder, frame - 1);
	return frame % 8 == 0 && unwinder_read_word(unwinder, frame, &unwinder->fp) &&
	       follow_call(unwinder, frame + 16);
}

static bool find_caller_sp(const struct unwinder *unwinder, struct orc_rule rule, uint64_t *sp)
{
	static const uint8_t scratch[] = { [ORC_BASE_DX] = 1,
					   [ORC_BASE_DI] = 5,
					   [ORC_BASE_R10] = 10,
					   [ORC_BASE_R13] = 13,
					   [ORC_BASE_AX] = 0 };
	uint64_t offset = (uint64_t)(int64_t)rule.sp_offset;

	switch (rule.sp_base) {
	case ORC_BASE_SP:
	case ORC_BASE_BP:
		*sp = (rule.sp_base == ORC_BASE_SP ? unwinder->sp : unwinder->fp) + offset;
		return true;
	case ORC_BASE_AT_SP:
		if (!unwinder_read_word(unwinder, unwinder->sp, sp))
			return false;
		*sp += offset;
		return true;
	case ORC_BASE_AT_BP:
		return unwinder_read_word(unwinder, unwinder->fp + offset, sp);
	case ORC_BASE_DX:
	case ORC_BASE_DI:
	case ORC_BASE_R10:
	case ORC_BASE_R13:
	case ORC_BASE_AX:
		*sp = unwinder->registers[scratch[rule.sp_base]];
		return unwinder->is_exact;
	case ORC_BASE_GIVEN:
		*sp = rule.given_sp;
		return true;
	default:
		return false;
	}
}

static bool follow_rule(struct unwinder *unwinder, struct orc_rule rule)
{
	uint64_t *bp = &unwinder->fp;
	uint64_t bp_offset = (uint64_t)(int64_t)rule.bp_offset;
	uint64_t sp = 0;

	if (rule.type == ORC_FRAME_POINTER)
		return follow_frame_pointer(unwinder);
	if (!find_caller_sp(unwinder, rule, &sp))
		return false;
	if (rule.type == ORC_ENTRY)
		return follow_entry(unwinder, sp);
	if (rule.type == ORC_REGISTERS)
		return follow_saved_registers(unwinder, sp);
	if (rule.bp_base != ORC_BASE_UNDEFINED &&
	    ((rule.bp_base != ORC_BASE_CALLER_SP && rule.bp_base != ORC_BASE_BP) ||
	     !unwinder_read_word(unwinder, (rule.bp_base == ORC_BASE_BP ? *bp : sp) + bp_offset,
				 bp)))
		return false;
	return rule.type == ORC_CALL ? follow_call(unwinder, sp) : follow_iret_frame(unwinder, sp);
}

static bool leave_entry(struct unwinder *unwinder)
{
	for (uint64_t words = 0; unwinder->is_exact && words <= MAX_ENTRY_WORDS; words++) {
		uint64_t address = unwinder->sp + 8 * words;

		if (is_iret_frame(unwinder, address))
			return follow_iret_frame(unwinder, address);
	}
	return false;
}

enum unwind_result unwind_by_orc(struct unwinder *unwinder, struct orc_rule rule)
{
	const bool found =
		rule.type <= ORC_END ? leave_entry(unwinder) : follow_rule(unwinder, rule);

	return found ? UNWIND_CALLER : UNWIND_LOST;
}
