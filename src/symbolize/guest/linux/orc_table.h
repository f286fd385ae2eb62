/* Linux's own unwind tables, as read from a guest. */
#pragma once

#include "guest/memory.h"
#include "kallsyms.h"
#include "unwind/orc.h"

#define ORC_ENTRY_BYTES 6

/* All zeroes is an empty one. */
struct orc_table {
	uint64_t address; /* of the addresses, each of which counts from its own place */
	size_t count;
	int32_t *addresses;
	uint8_t *entries;
};

/* What a release changed without saying so in the table. */
struct orc_format {
	bool has_undefined_type; /* from 6.4 */
	bool is_renumbered;	 /* its registers, from 7.1 */
};

/*
 * Finds the kernel's table by its shape, in bytes that lie at address. Gives the count, and where
 * the addresses are; the entries follow those. 0 if there is none.
 */
size_t orc_table_search(struct cursor bytes, uint64_t address, const struct text_ranges *text,
			uint64_t *addresses);

/* False, leaving it empty, if it is too long or not all there. */
bool orc_table_read(struct orc_table *table, struct guest_memory *memory, uint64_t addresses,
		    uint64_t entries, uint64_t count);
void orc_table_deinit(struct orc_table *table);

/* From the kernel's own table. False if it is in no known format. */
bool orc_detect_format(const struct orc_table *table, struct orc_format *format);

struct orc_rule orc_find(const struct orc_table *table, struct orc_format format, uint64_t address);

/* Xen writes the hypercall page at boot, so the guest's table does not describe it. */
struct orc_rule orc_for_hypercall_page(uint64_t offset, bool is_pv);
