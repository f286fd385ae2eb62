/* Places the addresses of a guest's programs in their files. */
#pragma once

#include <xprof/base/intern.h>

#include "guest_file.h"
#include "guest_jit.h"
#include "mappings.h"

struct guest_programs {
	struct file_source source;
	struct map spaces; /* by the kernel's id of each */
	struct intern keys;
	VEC(struct guest_file *) files; /* in the order of the keys */
	struct guest_jits jits;
	struct image anonymous;
	struct image uncertain; /* for where another file may have been at the time */
};

/* It must not move. */
void guest_programs_init(struct guest_programs *programs, struct guest_memory *memory,
			 const struct mapping_layout *layout);
void guest_programs_deinit(struct guest_programs *programs);

/* Takes note of the mappings that the collector copied with a sample. */
void guest_programs_add_copy(struct guest_programs *programs,
			     const struct guest_objects_message *message);

/* The location lasts until the next call. False if no code is known to have been there. */
bool guest_programs_locate(struct guest_programs *programs, const struct program_sample *sample,
			   uint64_t address, struct location *location);
