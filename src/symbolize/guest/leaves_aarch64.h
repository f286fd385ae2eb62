/* On arm64 a function has no frame record if it is a leaf, nor at its start and end. */
#pragma once

#include <xprof/arch/aarch64_guest.h>
#include <xprof/base/map.h>
#include <xprof/base/vec.h>

#include "memory.h"

struct code_page {
	uint32_t instructions[XEN_PAGE_BYTES / sizeof(uint32_t)];
};

/* The pages of a kernel's code that have been read. Zero it to begin. */
struct code_cache {
	struct map places; /* by address: the index, plus one */
	VEC(struct code_page) pages;
};

void code_cache_deinit(struct code_cache *cache);

/*
 * By the guest kernel's code at that address. cache is NULL for code that other code may replace.
 * Where the place is unknown, gives the reason.
 */
enum cut_reason guest_caller_place(struct guest_memory *memory, struct code_cache *cache,
				   uint64_t address, enum caller_place *place);
