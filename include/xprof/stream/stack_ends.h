/*
 * Where threads' outermost frames lie, in memory that the resolver writes and the collector reads.
 * The kernel's copy of a stack goes on through the environment or whatever is mapped next, which is
 * most of it, and the collector leaves that out. No lock guards an entry, and threads share them:
 * one counts only for a copy that has its word at its address.
 */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include <xprof/base/base.h>

#define STACK_END_COUNT (1U << 14)
#define STACK_END_MARGIN 64 /* of the outermost frame itself */

struct stack_end {
	_Atomic uint64_t address; /* of the last return address on the stack; 0 if unused */
	_Atomic uint64_t word;
};

struct stack_ends {
	struct stack_end by_thread[STACK_END_COUNT];
};

static inline void stack_ends_learn(struct stack_ends *ends, uint32_t tid, uint64_t address,
				    uint64_t word)
{
	struct stack_end *end = &ends->by_thread[tid % STACK_END_COUNT];

	/* A store would take the line from the collector's cache. */
	if (end->address == address && end->word == word)
		return;
	end->address = address;
	end->word = word;
}

/* How many of the bytes, which were copied from sp up, are worth having. */
static inline size_t stack_ends_trim(const struct stack_ends *ends, uint32_t tid, uint64_t sp,
				     const uint8_t *bytes, size_t size)
{
	const struct stack_end *end = &ends->by_thread[tid % STACK_END_COUNT];
	const uint64_t within = end->address - sp;
	uint64_t word;

	if (within >= size || size - within <= STACK_END_MARGIN)
		return size;
	memcpy(&word, bytes + within, sizeof(word));
	return word && word == end->word ? (size_t)within + STACK_END_MARGIN : size;
}
