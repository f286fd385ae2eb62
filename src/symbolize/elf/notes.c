/* Parses ELF notes by hand, as they also come from sysfs and from guests' memory. */
#include "notes.h"

#include <elf.h>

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

bool notes_find_build_id(struct cursor notes, uint64_t alignment, struct build_id *id,
			 uint64_t *offset)
{
	const uint64_t mask = alignment == 8 ? 7 : 3;

	for (size_t total = notes.left; notes.left;) {
		struct cursor header = notes;
		uint64_t name_end = sizeof(Elf64_Nhdr) + cursor_u32(&header);
		uint64_t end = ((name_end + mask) & ~mask) + cursor_u32(&header);

		*offset = total - notes.left;
		if (note_read_build_id(notes, id))
			return true;
		cursor_take(&notes, (end + mask) & ~mask);
	}
	return false;
}
