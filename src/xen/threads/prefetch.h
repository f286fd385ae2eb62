/* Scattered pages of a guest's kernel in one mapping, which costs far less than one for each. */
#pragma once

#include "vcpu/task_copy.h"

/* All zeroes is an empty one. */
struct prefetch {
	uint64_t frames[PREFETCH_MAX_PAGES];
	size_t count;
};

/* What does not fit is left out, and is mapped when it is read. */
void prefetch_add(struct prefetch *prefetch, const struct vcpu_view *view, uint64_t address,
		  size_t size);

static inline void prefetch_run(const struct prefetch *prefetch, const struct vcpu_view *view)
{
	guest_pages_prefetch(view->pages, prefetch->frames, prefetch->count);
}
