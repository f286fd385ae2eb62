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

/* For a file without an index, as gcc -static makes: one is built. All zeroes is a new one. */
struct eh_list {
	VEC(struct eh_row) rows; /* sorted */
	uint64_t next, end;	 /* the addresses of what is not listed yet; 0 until it is found */
};

void eh_list_deinit(struct eh_list *list);

/* The entry that covers an address, by the index that PT_GNU_EH_FRAME leads to, or by the list. */
bool eh_frame_find(const struct sparse_elf *elf, struct eh_list *list, uint64_t address,
		   struct eh_entry *entry);
