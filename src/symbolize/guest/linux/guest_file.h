/* A guest's executable or library, from its copy under --guest-root or from the guest's memory. */
#pragma once

#include "cached_symbols.h"
#include "program_file.h"

/* It must not move. */
struct guest_file {
	struct program_file program;
	struct cached_file cached;
	struct cached_symbols symbols;
	uint64_t next_update; /* of those; 0 if it is not read from memory */
	uint32_t gains;	      /* how often holes were found to have been filled */
	bool is_elf;	      /* as far as can be seen */
	bool lacks_header;    /* because of a hole */
};

/* These give NULL only if memory ran out; else the image says what is missing. */
struct guest_file *guest_file_create(struct file_source *source, const char *path,
				     const struct guest_inode *inode);
struct guest_file *guest_file_create_vdso(struct file_source *source, uint64_t vdso_image);
void guest_file_destroy(struct guest_file *file);

/* For a sample at that time. More of its symbols may have come into the guest's memory by then. */
struct image *guest_file_image(struct guest_file *file, uint64_t time);

/* As image_frame_rule, for any image of a guest's process. */
struct frame_rule guest_file_frame_rule(struct location *location, bool *is_return);
