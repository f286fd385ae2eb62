/* On arm64 a function has no frame record if it is a leaf, nor at its start and end. */
#pragma once

#include <xprof/arch/aarch64_guest.h>
#include <xprof/base/map.h>

#include "memory.h"

/*
 * By the guest kernel's code at that address. known remembers the answers, and is NULL for code
 * that other code may replace.
 */
enum caller_place guest_caller_place(struct guest_memory *memory, struct map *known,
				     uint64_t address);
