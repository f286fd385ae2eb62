/* Reads Linux's ORC tables, in the formats that they have had, and finds their rules. */
#include "orc_table.h"

#include <xprof/base/cursor.h>

#define ENTRY_BYTES 6
#define MAX_ENTRIES (1U << 22)
#define FORMAT_SAMPLE 4096
#define STUB_BYTES 32
#define IRET_STUB 23 /* it does not return */

static const uint8_t renumbered_bases[16] = { ORC_BASE_UNDEFINED, ORC_BASE_AX,	 ORC_BASE_DX,
					      ORC_BASE_SP,	  ORC_BASE_BP,	 ORC_BASE_DI,
					      ORC_BASE_R10,	  ORC_BASE_R13,	 ORC_BASE_CALLER_SP,
					      ORC_BASE_AT_SP,	  ORC_BASE_AT_BP };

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
	else if (rule.sp_base == ORC_BASE_UNDEFINED)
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

			starts += rule.type == ORC_CALL && rule.sp_base == ORC_BASE_SP &&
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
				  .sp_base = ORC_BASE_SP,
				  .sp_offset = depth };
}
