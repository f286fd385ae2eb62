/* Many small allocations that never move and are freed together. All zeroes is an empty arena. */
#pragma once

#include <xprof/base/base.h>

struct arena {
	struct arena_block *block;
	size_t used; /* in the newest block */
	size_t total;
};

/* Eight-byte aligned; NULL if memory ran out. */
MUST_CHECK void *arena_alloc(struct arena *arena, size_t size);

/* A copy followed by a NUL. */
MUST_CHECK char *arena_copy(struct arena *arena, const void *bytes, size_t size);

void arena_deinit(struct arena *arena);
