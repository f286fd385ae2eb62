/* Parses the file table of a DWARF 5 line program for its MD5s. */
#include "line_digest.h"

#include <dwarf.h>

static void skip_value(struct cursor *table, uint64_t form, size_t offset_size)
{
	switch (form) {
	case DW_FORM_string:
		cursor_string(table);
		break;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
		cursor_take(table, offset_size);
		break;
	case DW_FORM_udata:
		cursor_varint(table);
		break;
	case DW_FORM_data1:
		cursor_u8(table);
		break;
	case DW_FORM_data2:
		cursor_u16(table);
		break;
	case DW_FORM_data16:
		cursor_take(table, DIGEST_BYTES);
		break;
	default:
		cursor_fail(table);
	}
}

/* Steps through a list of folders or of files, until the wanted entry's digest. */
static bool find_in_list(struct cursor *table, size_t offset_size, uint64_t wanted, uint8_t *digest)
{
	const uint8_t fields = cursor_u8(table);
	const struct cursor layout = *table;

	for (int i = 0; i < 2 * fields; i++)
		cursor_varint(table);

	const uint64_t count = cursor_varint(table);

	for (uint64_t entry = 0; fields && entry < count && !table->failed; entry++) {
		struct cursor field = layout;

		for (int i = 0; i < fields; i++) {
			uint64_t content = cursor_varint(&field);
			uint64_t form = cursor_varint(&field);

			if (entry == wanted && content == DW_LNCT_MD5 && form == DW_FORM_data16) {
				cursor_read(table, DIGEST_BYTES, digest);
				return !table->failed;
			}
			skip_value(table, form, offset_size);
		}
	}
	return false;
}

bool line_table_digest(struct cursor table, uint64_t file, uint8_t digest[DIGEST_BYTES])
{
	static const uint8_t none[DIGEST_BYTES];
	const size_t offset_size = cursor_u32(&table) == UINT32_MAX ? 8 : 4;

	cursor_take(&table, offset_size == 8 ? 8 : 0);
	if (cursor_u16(&table) != 5)
		return false;

	/* Two sizes, the header's length, and five settings of the state machine. */
	cursor_take(&table, 2 + offset_size + 5);

	const uint8_t opcode_base = cursor_u8(&table);

	cursor_take(&table, opcode_base - 1U);
	find_in_list(&table, offset_size, UINT64_MAX, digest);
	return find_in_list(&table, offset_size, file, digest) &&
	       memcmp(digest, none, DIGEST_BYTES) != 0;
}
