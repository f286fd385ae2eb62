/* Tells which hypercall a kernel was sampled in, for the host and for guests. */
#pragma once

#include <xprof/arch/code_site.h>
#include <xprof/base/map.h>

#include "frames.h"

/* What was found of a kernel's code. All zeroes is an empty one. */
struct site_cache {
	struct map sites;
	uint64_t expires_at; /* modules come and go, and Linux patches itself */
};

void site_cache_deinit(struct site_cache *cache);

struct kernel_code {
	struct site_cache *cache;
	void *context;
	/* The symbol's start is a run-time address. */
	bool (*find_function)(void *context, uint64_t address, struct symbol_def *function);
	/* False if the code cannot be read. */
	bool (*find_site)(void *context, const struct symbol_def *function, uint64_t address,
			  bool is_return, struct code_site *site);
};

/* What a source has of a sample. Any pointer may be NULL. */
struct hypercall_clues {
	uint64_t address;
	const uint64_t *registers;
	const uint64_t *callers; /* return addresses */
	size_t caller_count;
	const struct stack_copy *stack;
	bool is_stale; /* the guest ran on before its stack was copied */
};

struct hypercall {
	uint32_t number;   /* NO_NUMBER if it cannot be told for certain */
	uint32_t argument; /* its first; likewise */
};

/* Whether Linux makes hypercalls in a function of that name, and does nothing else there. */
bool is_linux_hypercall_stub(const char *name);

/* False unless the sample is in a hypercall. */
bool hypercall_find(const struct kernel_code *code, const struct hypercall_clues *clues,
		    struct hypercall *hypercall);

/*
 * The number of the hypercall that a program has asked privcmd to make, if the kernel's registers
 * have that request's arguments. Otherwise NO_NUMBER.
 */
uint32_t hypercall_of_program(const uint64_t *registers, const struct stack_copy *program);

/* The image of hypercalls' frames. All zeroes is a new one. */
struct hypercall_image {
	struct image image;
	char name[64];
};

/* Makes it the innermost frame; without a stack, the only one. */
void hypercall_add_frame(struct hypercall_image *image, struct hypercall hypercall, bool has_stack,
			 struct frames *frames);
