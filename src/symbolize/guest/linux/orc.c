#include "orc.h"

#include <xprof/base/cursor.h>

#define ENTRY_BYTES 6
#define MAX_ENTRIES (1U << 22)
#define FORMAT_SAMPLE 4096
#define STUB_BYTES 32
#define IRET_STUB 23 /* it does not return */

#define FLAGS_ALWAYS_SET 2
#define FLAGS_BITS 22
#define USER_CS 0x33
#define USER_CS_32 0x23
#define XEN_CS 0xe030 /* a PV guest's, in either mode, less the privilege level */
/* Before the CPU's frame, Xen pushes two registers, and there may be an error code. */
#define MAX_ENTRY_WORDS 3

enum base {
	BASE_UNDEFINED,
	BASE_CALLER_SP,
	BASE_DX,
	BASE_DI,
	BASE_BP,
	BASE_SP,
	BASE_R10,
	BASE_R13,
	BASE_AT_BP,
	BASE_AT_SP,
	BASE_AX,
};

static const uint8_t renumbered_bases[16] = { BASE_UNDEFINED, BASE_AX,	  BASE_DX,   BASE_SP,
					      BASE_BP,	      BASE_DI,	  BASE_R10,  BASE_R13,
					      BASE_CALLER_SP, BASE_AT_SP, BASE_AT_BP };

/* struct pt_regs: DWARF's numbers of its first fields, then orig_ax, then the CPU's frame. */
static const uint8_t saved_order[] = { 15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5 };

struct iret_frame {
	uint64_t ip, cs, flags, sp, ss;
};

bool orc_table_read(struct orc_table *table, struct guest_memory *memory, uint64_t addresses,
		    uint64_t entries, uint64_t count)
{
	if (!count || count > MAX_ENTRIES)
		return false;
	*table = (struct orc_table){ addresses, count,
				     guest_memory_copy(memory, addresses, count * sizeof(int32_t)),
				     guest_memory_copy(memory, entries, count * ENTRY_BYTES) };
	if (!table->addresses || !table->entries)
		orc_table_deinit(table);
	return table->count;
}

void orc_table_deinit(struct orc_table *table)
{
	free(table->addresses);
	free(table->entries);
	*table = (struct orc_table){ 0 };
}

static struct orc_rule rule_at(const struct orc_table *table, struct orc_format format,
			       size_t index)
{
	struct cursor entry = cursor_over(table->entries + index * ENTRY_BYTES, ENTRY_BYTES);
	struct orc_rule rule = { .sp_offset = (int16_t)cursor_u16(&entry) };

	rule.bp_offset = (int16_t)cursor_u16(&entry);

	uint8_t bases = cursor_u8(&entry);
	uint8_t bits = cursor_u8(&entry);

	rule.sp_base = format.is_renumbered ? renumbered_bases[bases & 0xf] : bases & 0xf;
	rule.bp_base = format.is_renumbered ? renumbered_bases[bases >> 4] : bases >> 4;
	if (format.has_undefined_type)
		rule.type = (bits & 7) <= ORC_IRET_FRAME ? bits & 7 : ORC_UNKNOWN;
	else if (rule.sp_base == BASE_UNDEFINED)
		rule.type = bits & 0xc ? ORC_END : ORC_UNKNOWN;
	else
		rule.type = (bits & 3) < 3 ? ORC_CALL + (bits & 3) : ORC_UNKNOWN;
	return rule;
}

/* Every function begins with its return address on top of the stack, so that rule abounds. */
bool orc_detect_format(const struct orc_table *table, struct orc_format *format)
{
	size_t step = table->count / FORMAT_SAMPLE + 1;

	for (int generation = 0; generation <= 2; generation++) {
		size_t starts = 0;

		*format = (struct orc_format){ generation >= 1, generation >= 2 };
		for (size_t i = 0; i < table->count; i += step) {
			struct orc_rule rule = rule_at(table, *format, i);

			starts += rule.type == ORC_CALL && rule.sp_base == BASE_SP &&
				  rule.sp_offset == 8;
		}
		if (starts > table->count / step / 32)
			return true;
	}
	return false;
}

struct orc_rule orc_find(const struct orc_table *table, struct orc_format format, uint64_t address)
{
	size_t after = 0;

	if (!table->count)
		return (struct orc_rule){ .type = ORC_FRAME_POINTER };
	for (size_t limit = table->count; after < limit;) {
		size_t middle = after + (limit - after) / 2;

		if (table->address + middle * sizeof(int32_t) +
			    (uint64_t)(int64_t)table->addresses[middle] <=
		    address)
			after = middle + 1;
		else
			limit = middle;
	}
	return after ? rule_at(table, format, after - 1) : (struct orc_rule){ .type = ORC_UNKNOWN };
}

/* Each stub is: push %rcx; push %r11; mov $N, %eax; syscall; pop %r11; pop %rcx; ret. */
struct orc_rule orc_for_pv_hypercall_page(uint64_t offset)
{
	static const uint8_t depths[STUB_BYTES] = {
		[0] = 8, [1] = 16, [3] = 24, [8] = 24, [10] = 24, [12] = 16, [13] = 8
	};
	uint8_t depth = offset / STUB_BYTES == IRET_STUB ? 0 : depths[offset % STUB_BYTES];

	return (struct orc_rule){ .type = depth ? ORC_CALL : ORC_UNKNOWN,
				  .sp_base = BASE_SP,
				  .sp_offset = depth };
}

void kernel_unwinder_init(struct kernel_unwinder *unwinder, const struct guest_snapshot *snapshot)
{
	*unwinder = (struct kernel_unwinder){ .snapshot = snapshot, .is_exact = true };
	memcpy(unwinder->registers, snapshot->registers, sizeof(unwinder->registers));
}

static bool read_stack(const struct kernel_unwinder *unwinder, uint64_t address, void *to,
		       size_t size)
{
	for (enum snapshot_stack which = STACK_IN_USE; which <= STACK_OF_TASK; which++) {
		const struct copied_stack *stack = &unwinder->snapshot->stacks[which];
		struct cursor bytes =
			cursor_over(snapshot_stack_bytes(unwinder->snapshot, which), stack->size);

		cursor_take(&bytes, address - stack->address);
		cursor_read(&bytes, size, to);
		if (!bytes.failed)
			return true;
	}
	return false;
}

static bool read_word(const struct kernel_unwinder *unwinder, uint64_t address, uint64_t *word)
{
	return read_stack(unwinder, address, word, sizeof(*word));
}

static bool follow_iret_frame(struct kernel_unwinder *unwinder, uint64_t address)
{
	struct iret_frame frame;

	if (!read_stack(unwinder, address, &frame, sizeof(frame)) ||
	    !(frame.flags & FLAGS_ALWAYS_SET) || frame.flags >> FLAGS_BITS)
		return false;

	uint16_t cs = (uint16_t)frame.cs;

	if (!is_kernel_address(frame.ip)) {
		if (cs != USER_CS && cs != USER_CS_32 && cs != (XEN_CS | 3))
			return false;
		unwinder->word_size = cs == USER_CS_32 ? 4 : 8;
	}
	unwinder->registers[REGISTER_IP] = frame.ip;
	unwinder->registers[REGISTER_SP] = frame.sp;
	unwinder->is_exact = true;
	return true;
}

static bool follow_saved_registers(struct kernel_unwinder *unwinder, uint64_t address)
{
	uint64_t saved[ARRAY_LEN(saved_order) + 1];

	if (!read_stack(unwinder, address, saved, sizeof(saved)))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(saved_order); i++)
		unwinder->registers[saved_order[i]] = saved[i];
	return follow_iret_frame(unwinder, address + sizeof(saved));
}

static bool follow_call(struct kernel_unwinder *unwinder, uint64_t caller_sp)
{
	if (caller_sp == unwinder->registers[REGISTER_SP])
		return false;
	unwinder->registers[REGISTER_SP] = caller_sp;
	unwinder->is_exact = false;
	return read_word(unwinder, caller_sp - 8, &unwinder->registers[REGISTER_IP]) &&
	       is_kernel_address(unwinder->registers[REGISTER_IP]);
}

/* Entry code marks a pointer to saved registers with its lowest bit. */
static bool follow_frame_pointer(struct kernel_unwinder *unwinder)
{
	uint64_t frame = unwinder->registers[REGISTER_BP];

	if (frame % 8 == 1)
		return follow_saved_registers(unwinder, frame - 1);
	return frame % 8 == 0 && read_word(unwinder, frame, &unwinder->registers[REGISTER_BP]) &&
	       follow_call(unwinder, frame + 16);
}

static bool find_caller_sp(const struct kernel_unwinder *unwinder, struct orc_rule rule,
			   uint64_t *sp)
{
	static const uint8_t scratch[] = {
		[BASE_DX] = 1, [BASE_DI] = 5, [BASE_R10] = 10, [BASE_R13] = 13, [BASE_AX] = 0
	};
	const uint64_t *registers = unwinder->registers;
	uint64_t offset = (uint64_t)(int64_t)rule.sp_offset;

	switch (rule.sp_base) {
	case BASE_SP:
	case BASE_BP:
		*sp = registers[rule.sp_base == BASE_SP ? REGISTER_SP : REGISTER_BP] + offset;
		return true;
	case BASE_AT_SP:
		if (!read_word(unwinder, registers[REGISTER_SP], sp))
			return false;
		*sp += offset;
		return true;
	case BASE_AT_BP:
		return read_word(unwinder, registers[REGISTER_BP] + offset, sp);
	case BASE_DX:
	case BASE_DI:
	case BASE_R10:
	case BASE_R13:
	case BASE_AX:
		*sp = registers[scratch[rule.sp_base]];
		return unwinder->is_exact;
	default:
		return false;
	}
}

bool kernel_unwinder_step(struct kernel_unwinder *unwinder, struct orc_rule rule)
{
	uint64_t *bp = &unwinder->registers[REGISTER_BP];
	uint64_t bp_offset = (uint64_t)(int64_t)rule.bp_offset;
	uint64_t sp;

	if (rule.type == ORC_FRAME_POINTER)
		return follow_frame_pointer(unwinder);
	if (rule.type < ORC_CALL || !find_caller_sp(unwinder, rule, &sp))
		return false;
	if (rule.type == ORC_REGISTERS)
		return follow_saved_registers(unwinder, sp);
	if (rule.bp_base != BASE_UNDEFINED &&
	    ((rule.bp_base != BASE_CALLER_SP && rule.bp_base != BASE_BP) ||
	     !read_word(unwinder, (rule.bp_base == BASE_BP ? *bp : sp) + bp_offset, bp)))
		return false;
	return rule.type == ORC_CALL ? follow_call(unwinder, sp) : follow_iret_frame(unwinder, sp);
}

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

bool kernel_unwinder_leave_entry(struct kernel_unwinder *unwinder)
{
	for (uint64_t words = 0; unwinder->is_exact && words <= MAX_ENTRY_WORDS; words++) {
		uint64_t address = unwinder->registers[REGISTER_SP] + 8 * words;
		struct iret_frame frame;

		if (read_stack(unwinder, address, &frame, sizeof(frame)) &&
		    is_segment_pair((uint16_t)frame.cs, (uint16_t)frame.ss))
			return follow_iret_frame(unwinder, address);
	}
	return false;
}

bool kernel_unwinder_leave_switch(struct kernel_unwinder *unwinder, uint32_t bp, uint32_t ip)
{
	uint64_t frame = unwinder->snapshot->saved_sp;

	return ip && read_word(unwinder, frame + bp, &unwinder->registers[REGISTER_BP]) &&
	       follow_call(unwinder, frame + ip + 8);
}
