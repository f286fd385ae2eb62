/* Places the addresses of a guest's programs in their files. */
#pragma once

#include <xprof/base/intern.h>

#include "guest_file.h"
#include "mappings.h"

struct guest_programs {
	struct guest_memory *memory;
	const struct mapping_layout *layout;
	struct map spaces; /* by the kernel's id of each */
	struct intern keys;
	VEC(struct program_file *) files; /* in the order of the keys */
	struct program_file *vdso;
	struct image anonymous;
	struct image uncertain; /* for where another file may have been at the time */
};

void guest_programs_init(struct guest_programs *programs, struct guest_memory *memory,
			 const struct mapping_layout *layout);
void guest_programs_deinit(struct guest_programs *programs);

/* The location lasts until the next call. False if no code is known to have been there. */
bool guest_programs_locate(struct guest_programs *programs, const struct guest_snapshot *snapshot,
			   uint64_t address, struct location *location);
