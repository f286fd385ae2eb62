/* A guest's executable or library, and its copy under --guest-root. */
#pragma once

#include "guest/memory.h"
#include "program_file.h"

/* What the guest's kernel knows of a file. */
struct program_sighting {
	const char *path;
	uint64_t size;
	const uint8_t *first_page; /* NULL if it is not in memory, or not ELF */
};

/* These give NULL only if memory ran out; else the image says what is missing. */
struct program_file *guest_file_create(const struct guest_memory *memory,
				       const struct program_sighting *seen);
struct program_file *guest_file_create_vdso(struct guest_memory *memory, uint64_t address,
					    uint64_t size);
void guest_file_destroy(struct program_file *file);
