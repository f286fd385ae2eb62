/* Finds build ids among ELF notes. */
#pragma once

#include <xprof/base/cursor.h>
#include <xprof/stream/records.h>

/* Whether a GNU build id note starts at the cursor. */
bool note_read_build_id(struct cursor note, struct build_id *id);

/* Searches a run of notes, each padded to alignment. *offset is where that note starts. */
bool notes_find_build_id(struct cursor notes, uint64_t alignment, struct build_id *id,
			 uint64_t *offset);

/* What the notes of a program say. All zeroes is nothing. */
struct program_notes {
	struct build_id gnu_id;
	struct build_id go_id; /* the last part of Go's own build id, a hash of the contents */
	bool is_go;
};

void program_notes_add(struct program_notes *found, struct cursor notes, uint64_t alignment);
