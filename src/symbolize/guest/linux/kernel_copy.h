/* A copy of a guest's kernel, which grows as it is searched for tables that no symbol leads to. */
#pragma once

#include "guest/memory.h"
#include "kallsyms.h"

#define BANNER_START "Linux version "

/* A run of windows that each have something mapped, with zeroes for their holes. */
struct kernel_copy {
	struct guest_memory *memory;
	uint64_t address;
	struct buffer bytes;
	uint64_t next_run;    /* once it has ended */
	size_t windows;	      /* of all runs */
	size_t empty_windows; /* between them, of which KASLR leaves hundreds */
	bool ended;
	bool has_banner; /* in any run */
};

static inline struct kernel_copy kernel_copy_of(struct guest_memory *memory)
{
	return (struct kernel_copy){ .memory = memory, .address = GUEST_LINUX.start };
}

void kernel_copy_deinit(struct kernel_copy *copy);

/*
 * Copies as far as kallsyms, and decodes that. The table stays empty if there is none. An error
 * says why the guest's memory cannot be read.
 */
MUST_CHECK struct error *kernel_copy_find_symbols(struct kernel_copy *copy,
						  struct kallsyms *symbols);

/* Copies the rest of the run that has kallsyms. */
MUST_CHECK struct error *kernel_copy_finish(struct kernel_copy *copy);

/* What has been copied from that address on. */
struct cursor kernel_copy_from(const struct kernel_copy *copy, uint64_t address);

static inline uint64_t kernel_copy_address_of(const struct kernel_copy *copy, const uint8_t *byte)
{
	return copy->address + (size_t)(byte - copy->bytes.data);
}
