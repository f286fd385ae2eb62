/* Searches .eh_frame's index, and copies the one FDE and CIE that an address needs. */
#include "eh_frame.h"

#include <dwarf.h>

#define INDEX_VERSION 1
#define INDEX_ROW_BYTES 8
#define ENTRY_MAX_BYTES (64U << 10)
#define ENCODING_FORM 0x0f
#define MAX_LISTED (1U << 20)

struct eh_row {
	uint64_t start, fde;
};

void eh_entry_deinit(struct eh_entry *entry)
{
	buffer_deinit(&entry->bytes);
}

/* The number as it is stored, without what it is relative to. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, uint32_t word_size)
{
	switch (encoding & ENCODING_FORM) {
	case DW_EH_PE_absptr:
		return cursor_word(cursor, word_size);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int64_t)(int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* Linkers write only this form: rows of two offsets from the index's start, sorted by the first. */
static bool search_index(const struct sparse_elf *elf, const GElf_Phdr *segment, uint64_t address,
			 uint64_t *fde)
{
	uint8_t room[4 + 2 * sizeof(uint64_t)];
	struct cursor header =
		file_reader_cursor(&elf->reader, segment->p_offset, room, sizeof(room));
	const uint8_t *forms = cursor_take(&header, 4);

	if (!forms || forms[0] != INDEX_VERSION || forms[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;
	read_encoded(&header, forms[1], elf->word_size);

	uint64_t low = 0, high = (uint32_t)read_encoded(&header, forms[2], elf->word_size);
	const uint64_t rows = segment->p_offset + sizeof(room) - header.left;

	while (low < high) {
		const uint64_t middle = low + (high - low) / 2;
		struct cursor row = file_reader_cursor(
			&elf->reader, rows + middle * INDEX_ROW_BYTES, room, INDEX_ROW_BYTES);
		const uint64_t start = segment->p_vaddr + read_encoded(&row, DW_EH_PE_sdata4, 0);

		if (row.failed)
			return false;
		if (start > address) {
			high = middle;
			continue;
		}
		*fde = segment->p_vaddr + read_encoded(&row, DW_EH_PE_sdata4, 0);
		low = middle + 1;
	}
	return low;
}

/* Appends a CIE or an FDE, with its length. */
static bool append_record(const struct sparse_elf *elf, uint64_t address, struct buffer *bytes)
{
	uint32_t word;
	struct cursor head = sparse_elf_cursor(elf, address, &word, sizeof(word));
	const size_t size = sizeof(word) + cursor_u32(&head);
	uint8_t *room = size >= 2 * sizeof(word) && size <= ENTRY_MAX_BYTES
				? buffer_room(bytes, size)
				: NULL;

	if (!room || sparse_elf_cursor(elf, address, room, size).failed)
		return false;
	bytes->len += size;
	return true;
}

/* How its FDEs give addresses. DW_EH_PE_omit if it is no CIE that can be read. */
static uint8_t address_encoding(struct cursor cie, uint32_t word_size)
{
	cursor_u32(&cie); /* the length */

	const uint32_t id = cursor_u32(&cie);
	const uint8_t version = cursor_u8(&cie);
	const char *letters = cursor_string(&cie);
	uint8_t encoding = DW_EH_PE_absptr;

	cursor_varint(&cie); /* the factors of code and of data, and the return address's column */
	cursor_varint(&cie);
	if (version == 1)
		cursor_u8(&cie);
	else
		cursor_varint(&cie);
	for (; *letters && *letters != 'R'; letters++) {
		if (*letters == 'z')
			cursor_varint(&cie);
		else if (*letters == 'P')
			read_encoded(&cie, cursor_u8(&cie), word_size);
		else if (*letters == 'L')
			cursor_u8(&cie);
		else if (*letters != 'S' && *letters != 'B')
			cursor_fail(&cie);
	}
	if (*letters)
		encoding = cursor_u8(&cie);
	return cie.failed || id ? DW_EH_PE_omit : encoding;
}

static bool read_entry(const struct sparse_elf *elf, uint64_t fde, struct eh_entry *entry)
{
	uint32_t distance;
	const uint64_t link = fde + sizeof(uint32_t); /* which says how far back the CIE is */

	entry->bytes.len = 0;
	if (sparse_elf_cursor(elf, link, &distance, sizeof(distance)).failed ||
	    !append_record(elf, link - distance, &entry->bytes))
		return false;

	const size_t cie_size = entry->bytes.len;
	const uint8_t encoding =
		address_encoding(cursor_over(entry->bytes.data, cie_size), elf->word_size);
	const uint8_t base = encoding & (uint8_t)~ENCODING_FORM;

	if ((base && base != DW_EH_PE_pcrel) || !append_record(elf, fde, &entry->bytes))
		return false;
	distance = (uint32_t)(cie_size + sizeof(uint32_t));
	memcpy(entry->bytes.data + distance, &distance, sizeof(distance));
	entry->address = fde - cie_size;

	struct cursor fields = cursor_over(entry->bytes.data, entry->bytes.len);

	cursor_take(&fields, distance + sizeof(distance));
	entry->start = read_encoded(&fields, encoding, elf->word_size) +
		       (base ? link + sizeof(distance) : 0);
	entry->size = read_encoded(&fields, encoding, elf->word_size);
	return !fields.failed;
}

void eh_list_deinit(struct eh_list *list)
{
	vec_deinit(&list->rows);
}

static int compare_rows(const void *a, const void *b)
{
	return COMPARE(((const struct eh_row *)a)->start, ((const struct eh_row *)b)->start);
}

/* Nothing tells where the entry after a hole begins, so the list waits there for it to be filled.
 */
static void extend_list(const struct sparse_elf *elf, struct eh_list *list, struct eh_entry *entry)
{
	const size_t before = list->rows.len;
	uint32_t head[2]; /* its length, and 0 if it is a CIE */
	GElf_Shdr section;

	if (!list->end && sparse_elf_find_section(elf, ".eh_frame", &section)) {
		list->next = section.sh_addr;
		list->end = saturating_add(section.sh_addr, section.sh_size);
	}
	while (saturating_add(list->next, sizeof(head)) < list->end &&
	       list->rows.len < MAX_LISTED &&
	       !sparse_elf_cursor(elf, list->next, head, sizeof(head)).failed) {
		entry->bytes.len = 0;
		if (head[0] > ENTRY_MAX_BYTES || !head[0]) {
			list->next = list->end;
			break;
		}

		const bool is_listed = head[1] && read_entry(elf, list->next, entry) && entry->size;

		/* One that is of no use is passed over, but not one that could not be read. */
		if (is_listed ? !vec_push(&list->rows, (struct eh_row){ entry->start, list->next })
			      : !append_record(elf, list->next, &entry->bytes))
			break;
		list->next = saturating_add(list->next, sizeof(head[0]) + head[0]);
	}
	if (list->rows.len > before)
		vec_sort(&list->rows, compare_rows);
}

static bool search_list(const struct eh_list *list, uint64_t address, uint64_t *fde)
{
	size_t low = 0;

	for (size_t high = list->rows.len; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (list->rows.data[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low)
		*fde = list->rows.data[low - 1].fde;
	return low;
}

bool eh_frame_find(const struct sparse_elf *elf, struct eh_list *list, uint64_t address,
		   struct eh_entry *entry)
{
	const GElf_Phdr *index = sparse_elf_segment(elf, PT_GNU_EH_FRAME);
	uint64_t fde = 0;

	if (!index)
		extend_list(elf, list, entry);
	return (index ? search_index(elf, index, address, &fde)
		      : search_list(list, address, &fde)) &&
	       read_entry(elf, fde, entry) && address - entry->start < entry->size;
}
