/*
 * Opens the file that a task mapped, and proves that it still has what was mapped. A file's times
 * alone cannot: they come from a coarse clock, and `cp -p` puts the older one back.
 */
#pragma once

#include "files.h"

/* Sets the file's elf and hold. The error says why no route led to it. */
MUST_CHECK struct error *hold_open(const struct file_set *set, struct mapped_file *file,
				   const struct sighting *sighting);

/* Whether the file was seen unchanged late enough to show that this mapping has it too. */
bool hold_covers(const struct mapped_file *file, const struct sighting *sighting);

/* Notes the state of an open file that its build id vouches for. False if that has changed. */
bool hold_renew(struct mapped_file *file);

/* Whether all that was read since hold_open or hold_renew is of the mapped file. */
bool hold_is_intact(const struct file_set *set, const struct mapped_file *file,
		    const struct sighting *sighting);
