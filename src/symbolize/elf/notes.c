/* Parses ELF notes by hand, as they also come from sysfs and from guests' memory. */
#include "notes.h"

#include <elf.h>

#define GO_NOTE "Go\0"
#define GO_NOTE_BUILD_ID 4
#define GO_ID_PARTS 4
#define GO_PART_DIGITS 20

bool note_read_build_id(struct cursor note, struct build_id *id)
{
	uint32_t name_size = cursor_u32(&note);
	uint32_t size = cursor_u32(&note);
	uint32_t type = cursor_u32(&note);
	const uint8_t *name = cursor_take(&note, sizeof(ELF_NOTE_GNU));

	if (!name || name_size != sizeof(ELF_NOTE_GNU) ||
	    memcmp(name, ELF_NOTE_GNU, name_size) != 0 || type != NT_GNU_BUILD_ID || !size ||
	    size > BUILD_ID_MAX || size > note.left)
		return false;
	*id = (struct build_id){ .size = (uint8_t)size };
	cursor_read(&note, size, id->bytes);
	return true;
}

static void skip_note(struct cursor *notes, uint64_t alignment)
{
	const uint64_t mask = alignment == 8 ? 7 : 3;
	struct cursor header = *notes;
	const uint64_t name_end = sizeof(Elf64_Nhdr) + cursor_u32(&header);
	const uint64_t end = ((name_end + mask) & ~mask) + cursor_u32(&header);

	cursor_take(notes, (end + mask) & ~mask);
}

bool notes_find_build_id(struct cursor notes, uint64_t alignment, struct build_id *id,
			 uint64_t *offset)
{
	for (size_t total = notes.left; notes.left; skip_note(&notes, alignment)) {
		*offset = total - notes.left;
		if (note_read_build_id(notes, id))
			return true;
	}
	return false;
}

/* A user may set any text, the same for all builds: only the go command's own form is an id. */
static void decode_go_id(struct cursor text, struct build_id *id)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
	struct build_id decoded = { 0 };
	uint32_t bits = 0;

	if (text.left != GO_ID_PARTS * (GO_PART_DIGITS + 1) - 1)
		return;
	cursor_take(&text, text.left - GO_PART_DIGITS - 1);
	if (cursor_u8(&text) != '/')
		return;
	for (unsigned int count = 0; text.left;) {
		const char *digit = memchr(digits, cursor_u8(&text), sizeof(digits) - 1);

		if (!digit)
			return;
		bits = bits << 6 | (uint32_t)(digit - digits);
		count += 6;
		if (count >= 8) {
			count -= 8;
			decoded.bytes[decoded.size++] = (uint8_t)(bits >> count);
		}
	}
	*id = decoded;
}

void program_notes_add(struct program_notes *found, struct cursor notes, uint64_t alignment)
{
	for (; notes.left; skip_note(&notes, alignment)) {
		struct cursor note = notes;
		const uint32_t name_size = cursor_u32(&note);
		const uint32_t size = cursor_u32(&note);
		const uint32_t type = cursor_u32(&note);
		const uint8_t *name = cursor_take(&note, sizeof(GO_NOTE));

		if (!found->gnu_id.size)
			note_read_build_id(notes, &found->gnu_id);
		if (!name || name_size != sizeof(GO_NOTE) || type != GO_NOTE_BUILD_ID ||
		    memcmp(name, GO_NOTE, name_size) != 0)
			continue;
		found->is_go = true;
		decode_go_id(cursor_slice(&note, size), &found->go_id);
	}
}
