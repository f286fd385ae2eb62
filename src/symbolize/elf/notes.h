/* Finds the GNU build id among ELF notes. */
#pragma once

#include <xprof/base/cursor.h>
#include <xprof/stream/records.h>

/* Whether a GNU build id note starts at the cursor. */
bool note_read_build_id(struct cursor note, struct build_id *id);

/* Searches a run of notes, each padded to alignment. *offset is where that note starts. */
bool notes_find_build_id(struct cursor notes, uint64_t alignment, struct build_id *id,
			 uint64_t *offset);
