/* Linux's own unwind tables, as read from a guest. */
#pragma once

#include "guest/memory.h"
#include "unwind/orc.h"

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

/* False, leaving it empty, if it is too long or not all there. */
bool orc_table_read(struct orc_table *table, struct guest_memory *memory, uint64_t addresses,
		    uint64_t entries, uint64_t count);
void orc_table_deinit(struct orc_table *table);

/* From the kernel's own table. False if it is in no known format. */
bool orc_detect_format(const struct orc_table *table, struct orc_format *format);

struct orc_rule orc_find(const struct orc_table *table, struct orc_format format, uint64_t address);

/* Xen writes a PV guest's hypercall page at boot, so the guest's table does not describe it. */
struct orc_rule orc_for_pv_hypercall_page(uint64_t offset);
