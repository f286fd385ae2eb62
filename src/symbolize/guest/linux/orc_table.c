/* Reads Linux's ORC tables, in the formats that they have had, and finds their rules. */
#include "orc_table.h"

#include <xprof/base/cursor.h>

#define MAX_ENTRIES (1U << 22)
#define MIN_ENTRIES_SEARCHED_FOR 4096
#define FORMAT_SAMPLE 4096
#define STUB_BYTES 32
#define IRET_STUB 23 /* it does not return */

static const uint8_t renumbered_bases[16] = { ORC_BASE_UNDEFINED, ORC_BASE_AX,	 ORC_BASE_DX,
					      ORC_BASE_SP,	  ORC_BASE_BP,	 ORC_BASE_DI,
					      ORC_BASE_R10,	  ORC_BASE_R13,	 ORC_BASE_CALLER_SP,
					      ORC_BASE_AT_SP,	  ORC_BASE_AT_BP };

/*
 * Other tables point to code in order too, but none nearly as often. This one lies between the
 * kernel's code and the code that it boots with, and leads from the first into the second.
 */
size_t orc_table_search(struct cursor bytes, uint64_t address, const struct text_ranges *text,
			uint64_t *addresses)
{
	/* The first instructions may come before _stext, and smaller sections follow the last. */
	const struct address_range early = { text->start - XEN_PAGE_BYTES, text->end + 1 };
	const struct address_range late = { text->init_start, GUEST_LINUX.end };
	size_t longest = 0, run = 0;
	uint64_t last = 0;

	for (; bytes.left >= sizeof(int32_t) && address < late.start; address += sizeof(int32_t)) {
		const uint64_t code = address + (uint64_t)(int64_t)(int32_t)cursor_u32(&bytes);

		if (range_has(early, code) || range_has(late, code))
			run = code >= last ? run + 1 : 1;
		else
			run = 0;
		last = code;
		if (run > longest && range_has(late, code)) {
			longest = run;
			*addresses = address - (run - 1) * sizeof(int32_t);
		}
	}
	return longest >= MIN_ENTRIES_SEARCHED_FOR ? longest : 0;
}

bool orc_table_read(struct orc_table *table, struct guest_memory *memory, uint64_t addresses,
		    uint64_t entries, uint64_t count)
{
	if (!count || count > MAX_ENTRIES)
		return false;
	*table = (struct orc_table){ addresses, count,
				     guest_memory_copy(memory, addresses, count * sizeof(int32_t)),
				     guest_memory_copy(memory, entries, count * ORC_ENTRY_BYTES) };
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
	struct cursor entry =
		cursor_over(table->entries + index * ORC_ENTRY_BYTES, ORC_ENTRY_BYTES);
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

/*
 * A PV guest's stubs are: push %rcx; push %r11; mov $N, %eax; syscall; pop %r11; pop %rcx; ret.
 * Those of others push nothing.
 */
struct orc_rule orc_for_hypercall_page(uint64_t offset, bool is_pv)
{
	static const uint8_t depths[STUB_BYTES] = {
		[0] = 8, [1] = 16, [3] = 24, [8] = 24, [10] = 24, [12] = 16, [13] = 8
	};
	uint8_t depth = offset / STUB_BYTES == IRET_STUB ? 0
			: is_pv				 ? depths[offset % STUB_BYTES]
							 : 8;

	return (struct orc_rule){ .type = depth ? ORC_CALL : ORC_UNKNOWN,
				  .sp_base = ORC_BASE_SP,
				  .sp_offset = depth };
}
