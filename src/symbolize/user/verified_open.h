/*
 * Opens the file that a task mapped, and proves that it still has what was mapped. A file's times
 * alone cannot: they come from a coarse clock, and `cp -p` puts the older one back.
 */
#pragma once

#include "files.h"

/* Sets the file's elf and verification. The error says why no route led to it. */
MUST_CHECK struct error *verified_open(const struct file_set *set, struct mapped_file *file,
				       const struct sighting *sighting);

/* Whether the file was seen unchanged late enough to show that this mapping has it too. */
bool verified_for(const struct mapped_file *file, const struct sighting *sighting);

/* Notes the state of an open file that its build id vouches for. False if that has changed. */
bool verify_by_build_id(struct mapped_file *file);

/* Whether all that was read since verified_open or verify_by_build_id is of the mapped file. */
bool verify_unchanged(const struct file_set *set, const struct mapped_file *file,
		      const struct sighting *sighting);

/* Opens a file that was closed once its tables had been read, just for these bytes. */
bool verified_read(const struct file_set *set, const struct mapped_file *file,
		   const struct sighting *sighting, uint64_t offset, void *to, size_t size);
