/* Single entries of .eh_frame, from a file that may have holes. */
#pragma once

#include "elf/sparse_elf.h"

/* One function's FDE with the CIE before it, which together are a whole .eh_frame. */
struct eh_entry {
	uint64_t start, size; /* of the function */
	struct buffer bytes;
	uint64_t address; /* of those bytes: their pointers are relative to it */
};

void eh_entry_deinit(struct eh_entry *entry);

/* The entry that covers an address, by the index that PT_GNU_EH_FRAME leads to. */
bool eh_frame_find(const struct sparse_elf *elf, uint64_t address, struct eh_entry *entry);
