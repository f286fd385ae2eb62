/* Address ranges that may nest or overlap. All zeroes is an empty set. Add, finish, then find. */
#pragma once

#include <elfutils/libdw.h>

#include <xprof/base/error.h>
#include <xprof/base/vec.h>

struct range {
	uint64_t start, end;
	uint64_t reach; /* the highest end of this one and those before it */
	uint32_t owner;
	uint32_t depth;
};

struct ranges {
	VEC(struct range) all;
	uint64_t discarded_end; /* code that the linker dropped claims the addresses below this */
};

/* Adds the DIE's ranges for an owner that is not 0. */
MUST_CHECK struct error *ranges_add(struct ranges *ranges, Dwarf_Die *die, uint32_t owner,
				    uint32_t depth);
void ranges_finish(struct ranges *ranges);

/* The deepest owner of the address, and of those the lowest; or 0. */
uint32_t ranges_find(const struct ranges *ranges, uint64_t address);
