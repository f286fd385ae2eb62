/* The JIT code of a guest's processes. */
#pragma once

#include <xprof/stream/guest_snapshot.h>

#include "image.h"
#include "page_cache.h"

/* A sample, for placing its addresses in a program. */
struct program_sample {
	const struct guest_snapshot *snapshot;
	uint64_t time;
	struct writer *writer; /* NULL if nothing is to be recorded: JIT code then has no names */
};

struct guest_jits {
	struct page_cache *cache;
	VEC(struct guest_jit *) processes;
	struct jit_room room; /* for their tables */
};

void guest_jits_init(struct guest_jits *jits, struct page_cache *cache);
void guest_jits_deinit(struct guest_jits *jits);

/* As jit_code_locate. */
bool guest_jits_locate(struct guest_jits *jits, const struct program_sample *sample,
		       uint64_t address, bool has_no_file, struct location *location);

/* As jit_code_flush or jit_code_finish, for each process. */
void guest_jits_flush(struct guest_jits *jits, bool is_last);
